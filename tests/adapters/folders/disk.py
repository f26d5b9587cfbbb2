"""Making and reading real folders, and forgetting keys."""

import os
from pathlib import Path

import tlog


def fill(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)


def contents(folder):
    """Each regular file's bytes, outside `.git`."""
    paths = (Path(above, name) for above, _, names in os.walk(folder) for name in names)
    regular = (path for path in paths if path.is_file() and not path.is_symlink() and ".git" not in path.parts)
    return {str(path.relative_to(folder)): path.read_bytes() for path in regular}


def forget(place, how, key=None, *, secret=None, **which):
    """`how` is hide or erase. The log's admin decides, with no grace."""
    with tlog.open(place, secret=secret) as admin:
        admin.add_rule("forget", prefix=None, decider="admin", grace="0")
        getattr(admin, how)(key, rule="forget", reason="asked to", **which)
