"""Prepares an image, estimates its haze and renders the estimate. See docs/architecture.md."""
