"""The shared SQL, and SQLite's schema, as PostgreSQL takes them."""

import re
import select
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import count
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus
from psycopg.types.numeric import Int8BinaryDumper

_FIRST_PAGE = 512
_TYPES = {"INTEGER": "BIGINT", "BLOB": "BYTEA", "TEXT": 'TEXT COLLATE "C"', "WITHOUT ROWID": ""}
_LONG = re.compile(r"SELECT .* ORDER BY [\w., ]+", re.DOTALL)


def tables(schema: str) -> str:
    """The collation "C" is byte order, whatever the database's own is."""
    return re.sub(rf"\b({'|'.join(_TYPES)})\b", lambda found: _TYPES[found[0]], schema)


@lru_cache(256)
def _translate(sql: str) -> tuple[bytes, bool]:
    """The statement, and whether it is read in pages: then its last two bindings are a limit and an offset."""
    if paged := bool(_LONG.fullmatch(sql)) and " LIMIT " not in sql:
        sql += " LIMIT ? OFFSET ?"
    numbers = count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", re.sub(r" INDEXED BY \w+| OR FAIL", "", sql)).encode(), paged


class Rows:
    def __init__(self, rows: Iterable[tuple[Any, ...]]) -> None:
        self._rows = iter(rows)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return self._rows

    def __next__(self) -> tuple[Any, ...]:
        return next(self._rows)

    @property
    def get(self) -> Any:
        rows = [row[0] if len(row) == 1 else row for row in self._rows]
        return rows[0] if len(rows) == 1 else rows or None


class Session:
    """A connection, as `Sql`. It raises psycopg's errors."""

    def __init__(self, connection: psycopg.Connection[tuple[Any, ...]]) -> None:
        for kind in (int, bool):  # else each width of integer would have its own prepared statement
            connection.adapters.register_dumper(kind, Int8BinaryDumper)
        self.connection = connection
        self._cursor = psycopg.RawCursor(connection)

    def execute(self, sql: str, bindings: Sequence[Any] = (), /) -> Rows:
        statement, paged = _translate(sql)
        return Rows(self._pages(statement, bindings) if paged else self._fetch(statement, bindings))

    def executemany(self, sql: str, rows: Iterable[Sequence[Any]], /) -> None:
        if len(rows := list(rows)) == 1:
            self.execute(sql, rows[0])
        else:
            self._cursor.executemany(_translate(sql)[0], rows)

    def script(self, sql: str) -> None:
        """Statements without bindings, in one round trip."""
        self._cursor.execute(sql.encode(), prepare=False)

    def changes(self) -> int:
        return self._cursor.rowcount

    def in_transaction(self) -> bool:
        return self.connection.pgconn.transaction_status in (TransactionStatus.INTRANS, TransactionStatus.INERROR)

    def quiet(self) -> bool:
        """A server has nothing to say to an idle connection, but that it is closing it."""
        if self.connection.pgconn.transaction_status != TransactionStatus.IDLE:
            return False
        poll = select.poll()
        poll.register(self.connection.fileno(), select.POLLIN)
        return not poll.poll(0)

    def close(self, force: bool = True) -> None:
        self.connection.close()

    def _fetch(self, statement: bytes, bindings: Sequence[Any]) -> list[tuple[Any, ...]]:
        cursor = self._cursor.execute(statement, bindings, binary=True)
        return [] if cursor.rownumber is None else cursor.fetchall()

    def _pages(self, statement: bytes, bindings: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
        """Each page is as long as all before it, so the offsets cost no more than the rows."""
        offset = 0
        while True:
            limit = max(offset, _FIRST_PAGE)
            yield from (rows := self._fetch(statement, (*bindings, limit, offset)))
            if len(rows) < limit:
                return
            offset += limit
