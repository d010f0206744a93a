"""The pix2pix dehazer with guided filter layers. docs/pix2pix.md maps the paper to this package."""
