"""An index whose keys arrive in no order, kept in two tables: the view NAME joins `recent_NAME` and `older_NAME`.

In one large table, each new row would rewrite a page of its own. The recent table is small, so the rows of a commit
share pages, and they move on in key order, a slice at a time. Both steps are part of ordinary commits: a crash leaves
nothing to rebuild, every process sees the same rows, and no answer depends on which table a row is in.
"""

from tlog._storage.backend import Sql

RECENT_ROWS = 65_536
SLICE_ROWS = 2_048


class Tiers:
    """`column` starts the primary key, and every value of it is above `least`."""

    def __init__(self, db: Sql, name: str, column: str, least: str | int) -> None:
        self._db, self._name, self._column, self._least = db, name, column, least
        self._reached = least
        self._uncounted = SLICE_ROWS  # a process that makes only one write must do its share too

    def grew(self, rows: int) -> None:
        """Call it after adding to the recent table. It moves about as many rows as were added."""
        self._uncounted += rows
        if rows and self._uncounted >= SLICE_ROWS:
            self._uncounted = 0
            excess = self._db.execute(f"SELECT count(*) FROM recent_{self._name}").get - RECENT_ROWS
            for _ in range(2):  # up to the last key, and on from the first
                if excess > 0:
                    excess -= self._move(excess)

    def _move(self, rows: int) -> int:
        column, bounds = self._column, [self._reached]
        where = f"FROM recent_{self._name} WHERE {column} > ?"
        last = self._db.execute(f"SELECT {column} {where} ORDER BY {column} LIMIT 1 OFFSET ?", [*bounds, rows - 1]).get
        if last is not None:
            where, bounds = f"{where} AND {column} <= ?", [*bounds, last]
        self._db.execute(f"INSERT OR FAIL INTO older_{self._name} SELECT * {where}", bounds)
        self._db.execute(f"DELETE {where}", bounds)
        self._reached = self._least if last is None else last
        return self._db.changes()
