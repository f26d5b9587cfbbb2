"""Telling whether two servers share a machine, without saying which machine it is."""

import hmac
import socket
from contextlib import suppress
from functools import cache
from pathlib import Path

# The boot id comes first because containers on one host share it, and they share that host's fate and its root.
_SOURCES = ("/proc/sys/kernel/random/boot_id", "/etc/machine-id")


@cache
def machine_id() -> str:
    """Equal for processes that run on one machine now. It is a hint: a server can report any value."""
    return hmac.digest(_identity(), b"memory-tlog/machine@v1", "sha256")[:16].hex()


def _identity() -> bytes:
    for source in _SOURCES:
        with suppress(OSError):
            if identity := Path(source).read_bytes().strip():
                return identity
    return socket.gethostname().encode()
