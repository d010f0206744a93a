"""Pixel, colour and field arithmetic that every other package may use."""
