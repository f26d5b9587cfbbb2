"""PostgreSQL as a `Backend`. One database holds one log, in the schema `tlog`, and its locks order every server."""

import os
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psycopg
from psycopg.conninfo import conninfo_to_dict

from tlog._errors import BadInput, Error, Unavailable
from tlog._storage import schema
from tlog._storage.backend import check_version
from tlog._storage.postgresql import dialect, purge, settings
from tlog._storage.postgresql.address import Address, malformed
from tlog._storage.postgresql.dialect import Session
from tlog._storage.store import damaged

_LOCK_SECONDS = 30
# The address can override these. Among several hosts, libpq then takes the primary; a silent one is given up on.
_DEFAULTS = {
    "fallback_application_name": "tlog",
    "target_session_attrs": "read-write",
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "tcp_user_timeout": "20000",
}
# A server that freezes with the writers' lock is cut off, but a purge may take long. Every query has an index, and a
# plan that was cached while its table was small must not go on scanning it.
_OPTIONS = (
    f"-c search_path=tlog -c lock_timeout={_LOCK_SECONDS}s -c idle_in_transaction_session_timeout=60s "
    "-c statement_timeout=0 -c enable_seqscan=off -c enable_bitmapscan=off -c jit=off"
)
_CREATE = f"""CREATE SCHEMA IF NOT EXISTS tlog;
CREATE TABLE format (version BIGINT PRIMARY KEY);
INSERT INTO format VALUES ({schema.VERSION});
{dialect.tables(schema.SCHEMA)}
-- ANALYZE would keep samples of these columns in pg_statistic, where no erasure reaches.
ALTER TABLE contents ALTER salt SET STATISTICS 0, ALTER opening SET STATISTICS 0, ALTER value SET STATISTICS 0"""
_TABLES = "SELECT relname::text FROM pg_class WHERE relnamespace = to_regnamespace('tlog')"


def _lock(name: str) -> str:
    return f"{schema.APPLICATION_ID}, {zlib.crc32(name.encode()) >> 1}"


_BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED"
_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
# Each statement after the lock sees all that its last holder committed, and nothing else can commit until it is let go.
_WRITE = f"{_BEGIN}; SELECT pg_advisory_xact_lock({_lock('write')})"


class PostgreSQL:
    """With `create`, it makes the tables if they are not there."""

    def __init__(self, address: Address, path: Path, *, create: bool = False) -> None:
        self.path, self._address, self._create = path, address, create
        try:
            given = {key: str(value) for key, value in conninfo_to_dict(address.secret).items()}
        except (psycopg.Error, ValueError):
            raise malformed() from None
        options = f"{given.get('options', os.environ.get('PGOPTIONS', ''))} {_OPTIONS}"
        fixed = {"options": options, "client_encoding": "UTF8"}
        self._conninfo = psycopg.conninfo.make_conninfo("", **_DEFAULTS | given | fixed)
        self._accepted = False
        self._spare: list[Session] = []  # for turns
        self._pid = os.getpid()

    def connect(self) -> Session:
        with self._explained(), ExitStack() as on_failure:
            db = self._dial()
            on_failure.callback(db.close)
            if db.execute("SELECT current_setting('transaction_read_only')").get == "on":
                # Even its answers could be false: a statement says that nothing else had been logged by then.
                raise Unavailable(f"the database {self._address} is read-only, as a standby is: name the primary")
            self._check_settings(db)
            if "format" not in (found := [name for (name,) in db.execute(_TABLES)]):
                if found:
                    raise self._refusal("has some other program's schema called tlog")
                if not self._create:
                    raise self._refusal("holds no log: make one with `tlog init`", "no-log")
                db.script(_WRITE)
                if db.execute(_TABLES).get is None:
                    db.script(_CREATE)
                db.script("COMMIT")
            self._check_format(db)
            on_failure.pop_all()
        self._accepted, self._create = True, False
        return db

    @contextmanager
    def transaction(self, db: Session, *, write: bool) -> Iterator[None]:
        with self._explained():
            try:
                db.script(_WRITE if write else _READ)
                if write:  # a reload, or a newer release on another server, changes these under an open connection
                    self._check_settings(db)
                    self._check_format(db)
                yield
                db.script("COMMIT")
            finally:
                if db.in_transaction():
                    with suppress(psycopg.Error):
                        db.script("ROLLBACK")

    def reusable(self, db: Session) -> bool:
        return db.quiet()

    @contextmanager
    def turn(self, name: str, busy: str | None) -> Iterator[None]:
        """It is lost with its connection, so it only saves work: what is done in a turn must be safe without it."""
        with self._explained(), ExitStack() as on_failure:
            db = self._spare_session()
            on_failure.callback(db.close)
            deadline = time.monotonic() + _LOCK_SECONDS
            while not _take(db, name, "1ms" if busy else "1s"):  # a waiter has a snapshot, which holds up a purge
                if busy or time.monotonic() > deadline:
                    raise Unavailable(busy or f"another server of {self._address} is not giving up its turn")
            on_failure.pop_all()
        try:
            yield
        finally:
            with suppress(psycopg.Error):
                db.script("ROLLBACK")
            self._spare.append(db)

    def purge(self, db: Session, seconds: float) -> None:
        with self._explained():
            purge.purge(db, seconds)

    def close(self) -> None:
        with suppress(IndexError):
            while self._pid == os.getpid():
                self._spare.pop().close()

    def _spare_session(self) -> Session:
        if self._pid != os.getpid():  # a forked child must not talk over its parent's sockets
            self._spare, self._pid = [], os.getpid()
        with suppress(IndexError):
            while not (db := self._spare.pop()).quiet():
                db.close()
            return db
        return self._dial()

    def _dial(self) -> Session:
        return Session(psycopg.connect(self._conninfo, autocommit=True, prepare_threshold=2))

    def _check_settings(self, db: Session) -> None:
        if fault := settings.fault(db):
            raise self._refusal(fault, "unsafe-settings")

    def _check_format(self, db: Session) -> None:
        try:
            check_version(self._address, db.execute("SELECT max(version) FROM format").get or 0, schema.VERSION)
        except BadInput as error:
            raise Unavailable(str(error)) if self._accepted else error from None

    def _refusal(self, why: str, code: str | None = None) -> Error:
        """At the start the operator can mend it. Later it is an outage, and no client's fault."""
        return (Unavailable if self._accepted else BadInput)(f"the database {self._address} {why}", code=code)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            said = error.diag.message_primary or str(error).partition("\n")[0]  # the detail can quote a row
            if isinstance(error, psycopg.errors.DataCorrupted | psycopg.errors.IndexCorrupted):
                raise damaged(said) from None
            raise Unavailable(f"the database {self._address} is unavailable: {said}") from None


def _take(db: Session, name: str, wait: str) -> bool:
    try:
        db.script(f"{_BEGIN}; SET LOCAL lock_timeout = '{wait}'; SELECT pg_advisory_xact_lock({_lock(name)})")
    except psycopg.errors.LockNotAvailable:
        db.script("ROLLBACK")
        return False
    return True
