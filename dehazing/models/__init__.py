"""Haze estimators, their files and the shipped weights."""
