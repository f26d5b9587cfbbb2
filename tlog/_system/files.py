"""Reading the files that users hand us, and writing files that survive a crash."""

import codecs
import errno
import fcntl
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tlog import _limits
from tlog._errors import BadInput, Error, Unavailable
from tlog._standards.policy import Policy

StrPath = str | os.PathLike[str]

_PASSING = {errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EFBIG}
_SIGNATURE = "\N{EM DASH} ".encode()
_SIZE_AND_ROOT = re.compile(rb"[0-9]+\n[A-Za-z0-9+/]{43}=")
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def explain(error: OSError, doing: str) -> Error:
    """A full or failing disk may pass; a wrong path or mode is the caller's to mend."""
    kind = Unavailable if error.errno in _PASSING else BadInput
    return kind(f"cannot {doing}: {error.strerror or error}")


@contextmanager
def explained(doing: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise explain(error, doing) from None


def exists(path: Path) -> bool:
    with explained(f"look for {path}"):
        return path.exists()


def read(path: StrPath, limit: int | None = None) -> bytes:
    with explained(f"read {path}"), Path(path).open("rb") as file:
        data = file.read(-1 if limit is None else limit + 1)
    if limit is not None and len(data) > limit:
        raise BadInput(f"{path} is over the limit of {limit:,} bytes")
    return data


def encoding_of(start: bytes) -> str:
    """The encoding of a text file, from its first four bytes. Our formats never hold a NUL, so one means UTF-16."""
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    if start[1:2] == b"\0":
        return "utf-16-le"
    return "utf-16-be" if start[:1] == b"\0" else "utf-8"


def repair(data: bytes) -> bytes:
    """Undo what editors and shells do to text: byte-order marks, UTF-16, line ends, and space around lines."""
    if (encoding := encoding_of(data[:4])) != "utf-8":
        with suppress(UnicodeError):  # left as it is, for the parser to refuse
            data = data.decode(encoding).encode()
    lines = data.removesuffix(b"\x1a").replace(b"\r\r\n", b"\n").splitlines()
    return b"\n".join(line.strip(b" \t") for line in lines).rstrip(b"\n") + b"\n"


def repair_note(data: bytes) -> bytes:
    """`repair` for text that holds signed heads. Its blank lines are put where they belong, whatever it had: before
    each head that follows something, and before each head's signatures."""
    lines = [line for line in repair(data).split(b"\n") if line]
    repaired, in_text = [], False
    for at, line in enumerate(lines):
        if in_text:
            divides = line.startswith(_SIGNATURE)
        else:
            divides = bool(_SIZE_AND_ROOT.fullmatch(b"\n".join(lines[at + 1 : at + 3])))
        in_text ^= divides
        repaired += [b"", line] if divides and at else [line]
    return b"\n".join(repaired) + b"\n"


def read_policy(path: StrPath) -> Policy:
    data = repair(read(path, limit=4 * _limits.POLICY_BYTES))  # room for the widest encoding
    try:
        return Policy.parse(data)
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None


def make_folder(path: Path, mode: int = 0o700) -> None:
    """Make a folder and any missing parents, durably."""
    with explained(f"make the folder {path}"):
        if not path.is_dir():
            if path.parent != path:
                make_folder(path.parent, 0o777)
            path.mkdir(mode, exist_ok=True)
            sync_folder(path.parent)


def write(path: StrPath, data: bytes, *, mode: int = 0o666, replace: bool = True) -> bool:
    """Write a whole file durably: a crash leaves the old file or the new one.

    A replaced file gains no permissions, and a link to it stays a link.
    Without `replace`, an existing file wins, even against a race, and the result is False.
    """
    path = Path(path)
    written = True
    with explained(f"write {path}"):
        if replace and path.exists():
            if not path.is_file():  # a pipe or a device is written to, never replaced
                path.write_bytes(data)
                return True
            path = path.resolve()
            mode &= path.stat().st_mode
        draft = path.parent / f".{secrets.token_hex(8)}.tmp"
        try:
            with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                file.write(data)
                file.flush()
                sync(file.fileno())
            if replace:
                draft.replace(path)
            else:
                os.link(draft, path)
        except FileExistsError:
            written = False
        finally:
            draft.unlink(missing_ok=True)
        sync_folder(path.parent)  # the loser of a race also relies on the file, perhaps before the winner syncs
    return written


def sync(descriptor: int) -> None:
    if full := getattr(fcntl, "F_FULLFSYNC", None):  # on macOS, fsync stops at the drive's cache
        fcntl.fcntl(descriptor, full)
    else:
        getattr(os, "fdatasync", os.fsync)(descriptor)


def sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def locked(path: Path, *, busy: str | None = None) -> Iterator[int]:
    """Hold a file's lock against other threads and processes; a crash releases it. Yields its descriptor.

    Waits for the lock, unless `busy` is given: then that is the message of the Unavailable raised at once.
    """
    with explained(f"lock {path}"):
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (fcntl.LOCK_NB if busy else 0))
        except BlockingIOError:
            raise Unavailable(str(busy)) from None
        except OSError as error:
            raise explain(error, f"lock {path}") from None
        try:
            yield descriptor
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # closing is not enough if a forked child shares the descriptor
    finally:
        os.close(descriptor)


def remove_drafts(folder: Path) -> None:
    """Remove the parts of files that a crash in `write` left behind, and make every removal here durable."""
    if exists(folder):
        with explained(f"clean {folder}"):
            for path in folder.glob(".*.tmp"):
                path.unlink(missing_ok=True)
            sync_folder(folder)
