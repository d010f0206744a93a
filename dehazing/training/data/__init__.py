"""Reads training data and mixes it into batches."""
