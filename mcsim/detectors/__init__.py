"""Detectors: one file per family. `base` holds the interface and `kinds` the list."""
