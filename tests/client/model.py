"""What memory contained, by brute force from the three rules of `spec/state.md`, with none of the product's code.

`live` never reads a hide or an erase, so whatever agrees with it brings no older version back by forgetting.
"""

from dataclasses import dataclass
from math import inf


@dataclass(frozen=True)
class Change:
    index: int
    position: int
    key: str
    writer: str
    value: str | None  # None for a delete
    basis: int
    start: int
    end: float
    parents: tuple["Change", ...]

    @property
    def ref(self):
        return f"{self.index}.{self.position}"

    @property
    def contributors(self):
        return {self.writer}.union(*(parent.contributors for parent in self.parents))


class Model:
    def __init__(self, logged_at):
        self.logged_at = list(logged_at)
        self.changes = []
        self.marks = []

    @property
    def size(self):
        return len(self.logged_at)

    def size_at(self, time):
        return sum(logged_at <= time for logged_at in self.logged_at)

    def mark(self, kind, change, end=None):
        self.marks.append((self.size, kind, change, end))

    def retracted(self, change, size):
        return self._last_mark(change, size, "retract", "reinstate")[0] == "retract"

    def end(self, change, size):
        kind, end = self._last_mark(change, size, "extend")
        return end if kind else change.end

    def status(self, change, size):
        if self._last_mark(change, self.size, "erase")[0]:
            return "erased"
        if self._last_mark(change, size, "hide", "restore")[0] == "hide":
            return "hidden"
        return "deleted" if change.value is None else "live"

    def hidden_since(self, change):
        """The time of the first hide after the last restore, or None."""
        marks = [(i, kind) for i, kind, named, _ in self.marks if named is change and kind in ("hide", "restore")]
        restored = max((i for i, kind in marks if kind == "restore"), default=0)
        return next((self.logged_at[i] for i, _ in marks if i > restored), None)

    def live(self, key, size, valid, writers=None):
        candidates = [
            change
            for change in self.changes
            if change.key == key
            and change.index < size
            and not self.retracted(change, size)
            and change.start <= valid < self.end(change, size)
            and (writers is None or change.contributors <= set(writers))
        ]
        return [old for old in candidates if not any(_supersedes(new, old) for new in candidates)]

    def conflict(self, live, size):
        readable = [change for change in live if self.status(change, size) == "live"]
        lost_update = any(put.basis and other.basis and other is not put for put in readable for other in live)
        return len({put.value for put in readable}) > 1 or lost_update

    def next_start(self, key, size, valid):
        later = (change for change in self.changes if change.key == key and change.start > valid)
        return min((change.start for change in later if change in self.live(key, size, change.start)), default=inf)

    def _last_mark(self, change, size, *kinds):
        found = [(kind, end) for i, kind, named, end in self.marks if i < size and named is change and kind in kinds]
        return found[-1] if found else (None, None)


def _supersedes(new, old):
    return old.index < new.basis if new.basis else old.writer == new.writer and old.index < new.index
