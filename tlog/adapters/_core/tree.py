"""The regular files under a folder, each named by its path. Links are neither read nor written through."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from tlog._errors import BadInput
from tlog._system import files
from tlog.adapters._core.keys import Name
from tlog.adapters._core.ledger import State
from tlog.adapters._core.values import Value, of_bytes


class Tree:
    """Implements `Store`, and always reads every file."""

    def __init__(self, root: Path) -> None:
        self._root = root.absolute()

    def read(self, scope: Sequence[Name]) -> State:
        with files.explained(f"read {self._root}"):
            return dict(self._under(())) if self._root.is_dir() else {}

    def restore(self, changes: Mapping[Name, Value | None]) -> None:
        """Every path is checked before any is touched. Removals go first: a file may take a folder's place."""
        paths = {name: self._path(name) for name in changes}
        with files.explained(f"write to {self._root}"):
            for name in (name for name, value in changes.items() if value is None):
                paths[name].unlink(missing_ok=True)
                with suppress(OSError):  # up to the first folder that is not empty
                    for depth in reversed(range(1, len(name))):
                        self._root.joinpath(*name[:depth]).rmdir()
            for name, value in changes.items():
                if value is not None:
                    for folder, _, _ in os.walk(paths[name], topdown=False):
                        Path(folder).rmdir()
                    for depth in range(len(name)):
                        files.make_folder(self._root.joinpath(*name[:depth]))
                    files.write(paths[name], value.data, mode=0o600)

    def _under(self, folder: Name) -> Iterator[tuple[Name, Value]]:
        for entry in list(os.scandir(self._root.joinpath(*folder))):
            with suppress(FileNotFoundError):  # removed meanwhile
                if entry.is_dir(follow_symlinks=False):
                    yield from self._under((*folder, entry.name))
                elif entry.is_file(follow_symlinks=False):
                    yield (*folder, entry.name), of_bytes(Path(entry).read_bytes())

    def _path(self, name: Name) -> Path:
        """A name comes from the log, where any writer can have put it."""
        path = self._root
        for part in name:
            if part in ("", ".", "..") or "/" in part or "\0" in part or (path := path / part).is_symlink():
                raise BadInput(f"{'/'.join(name)!r} is not a plain path inside {self._root}")
        return path
