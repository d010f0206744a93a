"""hazefield, the default model. docs/hazefield.md explains its design."""
