"""A folder's files. Each step down from its root is an `openat` that refuses links, so nothing here reads or writes
outside the folder, even if a link is planted meanwhile."""

import os
import secrets
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from hashlib import sha256

from tlog import _limits
from tlog._system import files
from tlog.adapters._core.keys import Name
from tlog.adapters._folder.scope import DEPTH, PRIVATE, Scope, decode, encode, lineage

TOO_LARGE = "it is over the limit of 16 MiB"
LINK = "it is a link, and links are not followed"

_FOLDER = os.O_RDONLY | os.O_DIRECTORY
_READS = 5
_TIMESTAMP_GRAIN_NS = 2 * 10**9  # a file that changed more recently than this can change again under the same times

_Stamp = tuple[int, ...]


class Unread(Exception):
    """A file is there, and cannot be taken in."""


@dataclass
class Scan:
    files: dict[Name, str] = field(default_factory=dict)  # the SHA-256 of each
    unread: dict[Name, str] = field(default_factory=dict)  # files and folders whose contents are unknown, and why
    skipped: dict[Name, str] = field(default_factory=dict)
    folders: set[Name] = field(default_factory=set)

    def lacks(self, name: Name) -> bool:
        """Whether it is certain that no file has this name."""
        return name not in self.files and not any(above in self.unread for above in lineage(name))


class Disk:
    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self._digests: dict[_Stamp, str] = {}

    def scan(self) -> Scan:
        """A missing root is an error, never an empty folder."""
        scan, known, self._digests = Scan(), self._digests, {}
        with files.explained(f"read the folder {self.scope.root}"), self._folder(()) as root:
            self._scan(root, (), scan, known)
        return scan

    def read(self, name: Name) -> bytes | None:
        """None if no regular file has the name. Raises Unread."""
        try:
            with self._folder(name[:-1]) as folder:
                regular = stat.S_ISREG(os.stat(encode(name[-1]), dir_fd=folder, follow_symlinks=False).st_mode)
                return _read(folder, encode(name[-1])) if regular else None
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise Unread(_why(error)) from None

    def write(self, name: Name, data: bytes) -> None:
        """A crash leaves the old file or the new one. A link is replaced, and what it leads to is untouched."""
        part, draft = encode(name[-1]), f".{secrets.token_hex(8)}.tmp"
        with self._folder(name[:-1], make=True) as folder:
            mode = None
            with suppress(FileNotFoundError):
                old = os.stat(part, dir_fd=folder, follow_symlinks=False)
                mode = old.st_mode & 0o777 if stat.S_ISREG(old.st_mode) else None
            try:
                flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
                with os.fdopen(os.open(draft, flags, 0o666 if mode is None else 0o600, dir_fd=folder), "wb") as file:
                    if mode is not None:
                        os.fchmod(file.fileno(), mode)
                    file.write(data)
                    file.flush()
                    files.sync(file.fileno())
                os.replace(draft, part, src_dir_fd=folder, dst_dir_fd=folder)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(draft, dir_fd=folder)
            os.fsync(folder)

    def remove(self, name: Name) -> None:
        """Remove a file or a link, and the folders that this leaves empty."""
        with self._folder(name[:-1]) as folder:
            os.unlink(encode(name[-1]), dir_fd=folder)
            os.fsync(folder)
        for above in reversed(lineage(name[:-1])):
            self.prune(above)

    def prune(self, name: Name) -> None:
        """Remove a folder if it is empty."""
        with suppress(OSError), self._folder(name[:-1]) as folder:
            os.rmdir(encode(name[-1]), dir_fd=folder)

    @contextmanager
    def _folder(self, name: Name, *, make: bool = False) -> Iterator[int]:
        folder = os.open(self.scope.root, _FOLDER)
        try:
            for part in map(encode, name):
                if make:
                    with suppress(FileExistsError):
                        os.mkdir(part, dir_fd=folder)
                        os.fsync(folder)
                above, folder = folder, os.open(part, _FOLDER | os.O_NOFOLLOW, dir_fd=folder)
                os.close(above)
            yield folder
        finally:
            os.close(folder)

    def _scan(self, folder: int, above: Name, scan: Scan, known: dict[_Stamp, str]) -> None:
        for part in sorted(map(os.fsencode, os.listdir(folder))):
            if self.scope.excludes(name := (*above, decode(part))):
                continue
            try:
                status = os.stat(part, dir_fd=folder, follow_symlinks=False)
                if stat.S_ISREG(status.st_mode):
                    stamp, settled = _stamp(status), status.st_ctime_ns < time.time_ns() - _TIMESTAMP_GRAIN_NS
                    scan.files[name] = known.get(stamp) or digest(_read(folder, part))
                    if settled:
                        self._digests[stamp] = scan.files[name]
                elif not stat.S_ISDIR(status.st_mode):
                    scan.skipped[name] = LINK if stat.S_ISLNK(status.st_mode) else "it is a pipe, a socket or a device"
                elif self.scope.is_private(self.scope.path(name)):
                    scan.skipped[name] = PRIVATE
                elif len(name) == DEPTH:
                    scan.unread[name] = f"it is {DEPTH} folders deep"
                else:
                    with self._folder(name) as below:
                        self._scan(below, name, scan, known)
            except FileNotFoundError:
                continue  # it went after it was listed
            except (OSError, Unread) as error:
                scan.unread[name] = _why(error)
        scan.folders.add(above)


def digest(data: bytes) -> str:
    return sha256(data).hexdigest()


def _read(folder: int, part: bytes) -> bytes:
    """The contents at one moment: a read during which the file changed is made again."""
    for _ in range(_READS):
        with os.fdopen(os.open(part, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as file:
            before = os.fstat(file.fileno())
            if not stat.S_ISREG(before.st_mode):
                break
            if before.st_size > _limits.VALUE_BYTES:
                raise Unread(TOO_LARGE)
            data = file.read(before.st_size + 1)
            if len(data) == before.st_size and _stamp(os.fstat(file.fileno())) == _stamp(before):
                return data
    raise Unread("it kept changing while it was read")


def _stamp(status: os.stat_result) -> _Stamp:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _why(error: Exception) -> str:
    return f"it cannot be read: {error.strerror}" if isinstance(error, OSError) else str(error)
