"""Keeping one step's memory for the next."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_MAX = -1, -2, -4  # from glibc's malloc.h
_THREAD_HEAP_BYTES = 64 * 2**20


def keep_freed_memory() -> None:
    """For the rest of the process.

    glibc gives large blocks back to the system, so every step would fault all its arrays in again, page by page.
    The padding keeps the heaps of other threads than the main one, such as the one in which Ray trains.
    """
    if platform.libc_ver()[0] == "glibc":
        for option, value in ((_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, 2**31 - 1), (_M_TOP_PAD, _THREAD_HEAP_BYTES)):
            ctypes.CDLL(None).mallopt(option, value)
