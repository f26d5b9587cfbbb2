"""A log's database, shared between threads and between processes."""

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import apsw

from tlog._errors import BadInput
from tlog._storage import schema, sqlite
from tlog._storage.store import Store
from tlog._system import files


class Database:
    """Its promises: a `read` sees one snapshot; `write`s take turns across processes; and when a `write` block ends
    without an error, all of it is durable. After an error, none of it is visible.

    `extra_schema` is for a mirror's own tables, which can then change in the same transaction as its entries.
    """

    def __init__(self, path: Path, origin: str, *, create: bool = False, extra_schema: str = "") -> None:
        self.path, self.origin = path.absolute(), origin
        self._schema = schema.SCHEMA + extra_schema if create else None
        self._lock_path = self.path.with_name(path.name + ".lock")
        self._idle: list[Store] = []
        self._lent = 0
        self._closed = False
        self._pool = threading.Condition()
        _open_databases.add(self)

    @contextmanager
    def read(self) -> Iterator[Store]:
        store = self._borrow()
        try:
            with sqlite.transaction(store.db, write=False):
                store.catch_up()
                yield store
        finally:
            self._give_back(store, sound=True)

    @contextmanager
    def write(self) -> Iterator[Store]:
        store, committed = self._borrow(), False
        try:
            # SQLite's own lock would do, but its waiters poll and sleep; this one wakes the next writer at once.
            with files.locked(self._lock_path), sqlite.transaction(store.db, write=True):
                store.catch_up()
                yield store
            committed = True
        finally:
            self._give_back(store, sound=committed)

    def scrub(self, seconds: float) -> None:
        """Finish erasures: copy their zeroed pages into the database file, and cut the write-ahead log to nothing.

        It has to outwait every reader of an older snapshot, and raises Unavailable after `seconds` of that. An
        erasure stays listed until this is done, so after a crash the next call finishes it.
        """
        with self.read() as store:
            newest = store.db.execute("SELECT max(idx) FROM unscrubbed").get
        if newest is None:
            return
        store = self._borrow()
        try:
            with files.locked(self._lock_path):
                sqlite.truncate_wal(store.db, seconds)
                self._sync_wal()
        finally:
            self._give_back(store, sound=True)
        with self.write() as store:
            store.db.execute("DELETE FROM unscrubbed WHERE idx <= ?", (newest,))

    def close(self) -> None:
        with self._pool:
            self._closed = True
            self._close_idle()

    def _borrow(self) -> Store:
        with self._pool:
            if self._closed:
                raise BadInput("the log is closed")
            store = self._idle.pop() if self._idle else self._connect()  # the last one back has the warmest cache
            self._lent += 1
            return store

    def _give_back(self, store: Store, *, sound: bool) -> None:
        with self._pool:
            # A cursor that is still open, in a traceback say, would hold its next user to an old snapshot.
            idle = not store.db.in_transaction and store.db.txn_state() == apsw.SQLITE_TXN_NONE
            if sound and idle and not self._closed:
                self._idle.append(store)
            else:
                store.db.close(force=True)
            self._lent -= 1
            self._pool.notify_all()

    def _connect(self) -> Store:
        db = sqlite.connect(
            self.path, application_id=schema.APPLICATION_ID, version=schema.VERSION, schema=self._schema
        )
        db.pragma("secure_delete", True)  # from the first write on, or moving a row would leave a copy behind
        # A process that died between writing a commit and syncing it leaves a head that is visible but not durable.
        self._sync_wal()
        return Store(db, self.origin)

    def _sync_wal(self) -> None:
        with (
            files.explained(f"sync {self.path}"),
            suppress(FileNotFoundError),
            Path(f"{self.path}-wal").open("rb") as wal,
        ):
            files.sync(wal.fileno())

    def _close_idle(self) -> None:
        while self._idle:
            self._idle.pop().db.close(force=True)


# SQLite's locks do not survive fork(): a child that inherits a connection believes that it holds them, and can lose
# commits. So no connection is open while a process forks; parent and child each open their own afterwards.
_open_databases: weakref.WeakSet[Database] = weakref.WeakSet()
_forking = threading.local()


def _before_fork() -> None:
    _forking.held = sorted(_open_databases, key=id)
    for database in _forking.held:
        database._pool.acquire()
        while database._lent:
            database._pool.wait()
        database._close_idle()


def _after_fork() -> None:
    while _forking.held:
        _forking.held.pop()._pool.release()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
