"""DR-Net: Li et al., arXiv 1712.00621. docs/drnet.md maps the paper to this package."""
