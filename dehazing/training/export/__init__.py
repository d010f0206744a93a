"""Writes trained networks in the formats that users run."""
