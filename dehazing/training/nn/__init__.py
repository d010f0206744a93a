"""Shared building blocks of the networks, their losses and their optimizers."""
