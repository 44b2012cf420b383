"""Sound in memory and in files."""

from mcsim.audio.files import native_rate, read_mono, write_wav
from mcsim.audio.rates import resample, resample_rows
from mcsim.audio.reader import Reader, open_audio
from mcsim.audio.sound import Sound

__all__ = [
    "Reader",
    "Sound",
    "native_rate",
    "open_audio",
    "read_mono",
    "resample",
    "resample_rows",
    "write_wav",
]
