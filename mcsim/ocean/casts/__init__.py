"""Sound speed from casts: CTDs, velocimeters and Argo floats."""

from mcsim.ocean.casts.cast import CastFile, CastFiles, profile_of, read_cast

__all__ = ["CastFile", "CastFiles", "profile_of", "read_cast"]
