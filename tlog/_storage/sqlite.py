"""Opening SQLite so that a commit is durable, and saying who is at fault when it fails."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import apsw

from tlog._errors import BadInput, Error, Unavailable, UpgradeNeeded, VerificationFailed
from tlog._system import files

_BUSY_MILLISECONDS = 30_000


def explain(error: apsw.Error, path: Path) -> Error:
    if isinstance(error, apsw.CorruptError | apsw.NotADBError):
        return VerificationFailed(f"the database {path} is damaged: {error}")
    return Unavailable(f"the database {path} is unavailable: {error}")


def connect(path: Path, *, application_id: int, version: int, schema: str | None = None) -> apsw.Connection:
    """Open a database of one kind and format version. With `schema`, make it first if it is not there."""
    if schema is not None and not path.exists():
        _create(path, f"PRAGMA application_id={application_id}; PRAGMA user_version={version}; {schema}")
    try:
        db = apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READWRITE)
        db.set_busy_timeout(_BUSY_MILLISECONDS)
        # In WAL mode anything less than FULL can lose a commit at power-off, and a lost signed head is a fork.
        db.execute("PRAGMA synchronous=FULL; PRAGMA fullfsync=ON; PRAGMA checkpoint_fullfsync=ON").fetchall()
        kind, found = db.pragma("application_id"), db.pragma("user_version")
    except apsw.Error as error:
        raise explain(error, path) from None
    if (kind, found) != (application_id, version):
        db.close()
        if kind == application_id and found > version:
            raise UpgradeNeeded(f"{path} has format version {found}, and this release reads {version}: upgrade it")
        raise BadInput(f"{path} is some other program's database")
    return db


def _create(path: Path, script: str) -> None:
    """The database appears whole or not at all, and only its owner can read it."""
    with files.locked(path.with_name(path.name + ".lock")), files.explained(f"make {path}"):
        if path.exists():
            return
        draft = path.with_name(path.name + ".new")
        for leftover in ("", "-journal", "-wal", "-shm"):
            Path(f"{draft}{leftover}").unlink(missing_ok=True)
        os.close(os.open(draft, os.O_CREAT, 0o600))
        try:
            db = apsw.Connection(str(draft))
            db.execute(f"BEGIN; {script}; COMMIT; PRAGMA journal_mode=WAL").fetchall()
            db.close()
        except apsw.Error as error:
            raise explain(error, path) from None
        draft.rename(path)
        files.sync_folder(path.parent)


@contextmanager
def transaction(db: apsw.Connection, *, write: bool) -> Iterator[None]:
    """One snapshot. A writing one excludes other writers from its start, and is durable when the block ends."""
    try:
        db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        try:
            yield
            db.execute("COMMIT")
        finally:
            if db.in_transaction:
                db.execute("ROLLBACK")
    except apsw.Error as error:
        raise explain(error, Path(db.filename)) from None
