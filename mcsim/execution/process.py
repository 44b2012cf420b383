"""Process-wide settings that hold while tasks run."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock

from threadpoolctl import threadpool_limits

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3


class _OneBlasThread:
    """Matrix products change their last bits with the thread count. The limit is process-wide,
    so it holds from the first task's start to the last one's end."""

    def __init__(self) -> None:
        self._lock, self._users = Lock(), 0

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._limits = threadpool_limits(1)
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._limits.restore_original_limits()


one_blas_thread = _OneBlasThread().held


@cache
def reuse_freed_memory() -> None:
    """Every tile frees and takes the same few megabytes. By default glibc hands them back to the
    kernel each time, and the page faults then cost as much as the arithmetic."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 2**25)
        mallopt(_M_TRIM_THRESHOLD, 2**27)
        mallopt(_M_TOP_PAD, 2**26)
