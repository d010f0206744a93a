"""Reads, dehazes and writes photos, preserving bit depth, alpha, colour space and metadata."""

from dehazing.io.photos.photo import Photo
from dehazing.io.photos.reading import read_photo, read_rgb
from dehazing.io.photos.writing import write_photo
from dehazing.pipeline.masks import read_mask
from dehazing.pipeline.photo_rendering import dehaze_photo

__all__ = ["Photo", "dehaze_photo", "read_mask", "read_photo", "read_rgb", "write_photo"]
