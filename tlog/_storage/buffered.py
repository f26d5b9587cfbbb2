"""A connection whose inserts wait, and then go in by the hundred.

A statement for each row costs several times the row itself, and takes Python's lock back each time. A long statement
leaves the database to work while other threads run.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

from tlog._storage.backend import Rows, Sql

_MOST_ROWS = 512


class Into(NamedTuple):
    table: str
    ending: str = ""
    scattered: bool = False  # its rows come in no order, and go in twice as fast once sorted


class Buffered:
    """`Sql`, in which every statement sees the rows that were inserted before it.

    Append a row to `waiting[into]` to insert it. Whoever commits must call `flush` first.
    """

    def __init__(self, connection: Sql) -> None:
        self.connection = connection
        self.waiting: defaultdict[Into, list[tuple[Any, ...]]] = defaultdict(list)

    def flush(self) -> None:
        while self.waiting:
            into, rows = self.waiting.popitem()
            if into.scattered:
                rows.sort(key=itemgetter(0))
            for marks, bindings in in_runs(list(chain.from_iterable(rows)), len(rows[0]) if rows else 1):
                # Without OR FAIL, SQLite copies the pages to a temporary file, where no erasure reaches.
                self.connection.execute(f"INSERT OR FAIL INTO {into.table} VALUES {marks} {into.ending}", bindings)

    def execute(self, sql: str, bindings: Sequence[Any] = (), /) -> Rows:
        if self.waiting:
            self.flush()
        return self.connection.execute(sql, bindings)

    def executemany(self, sql: str, rows: Iterable[Sequence[Any]], /) -> object:
        self.flush()
        return self.connection.executemany(sql, rows)

    def changes(self) -> int:
        return self.connection.changes()

    def close(self, force: bool = True) -> None:
        self.connection.close(force)


def in_runs(values: Sequence[Any], width: int = 1) -> Iterator[tuple[str, Sequence[Any]]]:
    """The text after `VALUES`, and its bindings. Each run is a power of two long, so few statements need preparing."""
    start = 0
    while left := (len(values) - start) // width:
        rows = min(_MOST_ROWS, 1 << left.bit_length() - 1)
        yield _marks(rows, width), values[start : (start := start + rows * width)]


@cache
def _marks(rows: int, width: int) -> str:
    return ",".join([f"({','.join('?' * width)})"] * rows)
