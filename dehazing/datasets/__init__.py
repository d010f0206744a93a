"""Readers of RGB-D scenes and image pairs, and the test sets synthesized from them."""
