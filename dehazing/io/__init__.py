"""Paths, photo codecs and video. Nothing here imports the pipeline."""
