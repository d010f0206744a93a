"""The scripts of `make bench`. The experiments import `timing` from this package."""
