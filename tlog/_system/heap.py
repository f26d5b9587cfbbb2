"""Keeping a server's resident memory near what it holds."""

import ctypes
import platform

from tlog._limits import MIB

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def return_large_blocks() -> None:
    """Left alone, glibc keeps freed blocks of up to 32 MiB for each thread that has handled one: see mallopt(3)."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 4 * MIB)
        mallopt(_M_TRIM_THRESHOLD, 8 * MIB)
