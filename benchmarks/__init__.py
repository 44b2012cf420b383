"""Timed comparisons with plain NumPy. Run them with `make bench`."""
