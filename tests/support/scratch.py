"""Where tests keep their files.

Every commit syncs, and a test can tell nothing from how long that takes. So the files are kept in memory where there
is room, and each call that writes or syncs is made as ever. Set TMPDIR to choose the place yourself.
"""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

_MEMORY, _ROOM = "/dev/shm", 2 << 30


def root():
    with suppress(OSError):
        usable = os.access(_MEMORY, os.W_OK) and not os.statvfs(_MEMORY).f_flag & getattr(os, "ST_NOEXEC", 0)
        if usable and "TMPDIR" not in os.environ and shutil.disk_usage(_MEMORY).free >= _ROOM:
            return _MEMORY
    return tempfile.gettempdir()


@pytest.fixture(name="tmp_path")
def on_disk():
    """Import it where processes are killed at random: on a disk, most kills land inside a commit."""
    with tempfile.TemporaryDirectory(prefix="tlog-test-") as folder:
        yield Path(folder).resolve()
