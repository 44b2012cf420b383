"""Sound in memory and in files."""

from mcsim.audio.sound import Sound

__all__ = ["Sound"]
