"""One connection's view of a log's tables. It implements `History` and `Index`. Only an erasure changes a row."""

from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeVar

from tlog._errors import BadInput, Unavailable, VerificationFailed
from tlog._memory.authority import Authority
from tlog._memory.content import Content
from tlog._memory.entries import AUTHORITY_KINDS, Body, Entry
from tlog._memory.history import Fact, Mark, change_at, facts_of
from tlog._memory.items import Record, pack_items, unpack_items
from tlog._memory.names import Ref
from tlog._standards import merkle
from tlog._standards.checkpoint import Checkpoint
from tlog._storage.backend import Sql
from tlog._storage.schema import IS_AUTHORITY, IS_MARKING, id_of, ref_of
from tlog._storage.version_index import VersionIndex

T = TypeVar("T")

SERVED = ("signed", "cosigned")
LOST = "lost "  # and a range of entries, whose values a recovery could not bring back
MOVED, ARRIVING = "moved", "arriving"
ERASED = Content(b"", b"", b"")

_ITEM_LEVEL = 4  # a long list keeps this level of its tree, so that proving one item does not hash them all


class StoredHead(NamedTuple):
    size: int
    note: bytes


class Store:
    """Use it inside `Database.read` or `Database.write`, from one thread at a time.

    Its caches hold only what never changes once committed, so a store must be thrown away if a write rolls back.
    """

    def __init__(self, db: Sql, origin: str) -> None:
        self.db = db
        self.origin = origin
        self.size = 0
        self.authority = Authority()
        self.node = lru_cache(16_384)(self._node)
        self.entry = lru_cache(256)(self._entry)
        self.items = lru_cache(4)(self._items)
        self.logged_at = lru_cache(8_192)(self._logged_at)
        self.included = lru_cache(64)(self._included)
        self._marks = lru_cache(64)(self._read_marks)
        self._indexes_at = lru_cache(16)(lambda size, query, *bindings: self._indexes(query, *bindings))
        self.tree = merkle.Tree(self.node)
        self._frontier = merkle.Frontier()
        versions = self._versions = VersionIndex(db)
        self.newest_first, self.oldest_first, self.next_key = (
            versions.newest_first,
            versions.oldest_first,
            versions.next_key,
        )

    def catch_up(self) -> None:
        """Take in what other connections have committed. Called as each transaction starts."""
        size = self.db.execute("SELECT coalesce(max(idx) + 1, 0) FROM entries").get
        if size < self.size:
            raise damaged(f"it had {self.size} entries and now has {size}")
        if size > self.size:
            query = f"SELECT idx FROM entries INDEXED BY authority WHERE {IS_AUTHORITY} AND idx >= ? ORDER BY idx"
            for index in self._indexes(query, self.size):
                self.authority.apply(self.entry(index))
                self.size = index + 1  # so that after a failed read, none is applied twice
            self.size = size

    def append(self, record: Record, contents: Sequence[Content] = ()) -> None:
        """Add the next entry, which the rulebook has passed. A mirror has no contents."""
        entry, beside = record
        index, body, leaf = self.size, entry.body, entry.leaf()
        assert entry.place == index
        if self._frontier.size != index:
            self._frontier = self.tree.frontier(index)
        nodes = self._frontier.append(merkle.leaf_hash(leaf))
        self.db.execute(
            "INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                *(index, b"".join(nodes), entry.logged_at, body.kind, body.writer, body.signed_at),
                *(leaf, _item_nodes(beside.items), pack_items(beside.items)),
            ),
        )
        self.db.execute("INSERT INTO leaf_hashes VALUES (?, ?)", (_start_of(nodes[0]), index))
        first = id_of(Ref(index, 0))
        if contents:
            rows = [(first + position, *content) for position, content in enumerate(contents)]
            self.db.executemany("INSERT INTO contents VALUES (?, ?, ?, ?)", rows)
        if beside.changes:
            self._versions.add([(change.key, fact) for change, fact in facts_of(record, self)])
        for position, change in enumerate(beside.changes):
            for parent in change.derived_from:
                self.db.execute("INSERT INTO derivations VALUES (?, ?)", (id_of(parent), first + position))
        if beside.targets and body.kind != "recall":
            self._add_marks(record)
        if body.kind in AUTHORITY_KINDS:
            self.authority.apply(entry)
        self.size += 1

    def _add_marks(self, record: Record) -> None:
        index, kind = record.entry.place, record.entry.body.kind
        for position, (version, valid_to, _) in enumerate(record.beside.targets):
            self.db.execute(
                "INSERT INTO marks VALUES (?, ?, ?, ?, ?)", (id_of(version), index, position, kind, valid_to)
            )
            if kind == "extend":
                key = change_at(self, version).key
                self.db.execute("INSERT INTO extended VALUES (?, ?) ON CONFLICT DO NOTHING", (key, version.entry))
            elif kind == "erase":
                # Emptied, not deleted: a delete can rebalance pages, which leaves stray copies of other rows' values.
                self.db.execute(
                    "UPDATE contents SET salt = ?, opening = ?, value = ? WHERE id = ?", (*ERASED, id_of(version))
                )
                if self.db.changes():
                    self.db.execute("INSERT INTO unscrubbed VALUES (?) ON CONFLICT DO NOTHING", (index,))

    # Heads

    def head(self, name: str = "signed") -> StoredHead | None:
        row = self.db.execute("SELECT size, note FROM heads WHERE name = ?", (name,)).get
        if row and tuple(map(type, row)) != (int, bytes):
            raise damaged("its head cannot be read")
        if row and row[0] > self.size:
            raise damaged(f"its head has size {row[0]}, but it holds {self.size} entries")
        if not row and name in SERVED:
            self.check_in_service()
        return StoredHead(*row) if row else None

    def checked_root(self, size: int, head: StoredHead) -> bytes:
        """The root at `size`, shown to be in the head's history. Signing a damaged node's root would be a fork."""
        root, newest = self.root(size), self.root(head.size)
        if not head.note.startswith(Checkpoint(self.origin, head.size, newest).text().encode()):
            raise damaged("its tree is not its head's")
        if size != head.size:
            try:
                merkle.check_consistency(size, root, head.size, newest, self.tree.prove_consistency(size, head.size))
            except VerificationFailed:
                raise damaged(f"its tree of size {size} does not lead to its head") from None
        return root

    def set_head(self, size: int, note: bytes, name: str = "signed") -> None:
        replacing = "ON CONFLICT (name) DO UPDATE SET size = excluded.size, note = excluded.note"
        self.db.execute(f"INSERT INTO heads VALUES (?, ?, ?) {replacing}", (name, size, note))

    def check_in_service(self) -> None:
        """A log that is moving has its heads under other names, so nothing can be signed or served. See `handover`."""
        if moved := self.head(MOVED):
            place = moved.note.decode(errors="replace").partition(" ")[2]
            raise Unavailable(f"this log has moved to {place}, and signs nothing here", code=MOVED)
        if self.head(ARRIVING):
            raise Unavailable("the log's move to this place is unfinished: run `tlog migrate` again", code=ARRIVING)

    def add_sighting(self, size: int, seconds: int, note: bytes) -> None:
        last = self.db.execute("SELECT size, seconds FROM sightings ORDER BY size DESC LIMIT 1").get
        if last is None or size > last[0]:
            if last and last[1] == seconds:
                self.db.execute("DELETE FROM sightings WHERE size = ?", (last[0],))
            self.db.execute("INSERT INTO sightings VALUES (?, ?, ?)", (size, seconds, note))

    def sighting(self, size: int) -> bytes | None:
        """The earliest cosigned head that has at least `size` entries."""
        query = "SELECT note FROM sightings WHERE size >= ? ORDER BY size LIMIT 1"
        note: bytes | None = self.db.execute(query, (size,)).get if size <= self.size else None
        return note

    # Entries

    def root(self, size: int) -> bytes:
        return self._frontier.root() if size == self._frontier.size else self.tree.root(size)

    def leaf(self, index: int) -> bytes:
        return self._column("leaf", index, bytes)

    def column(self, name: str, start: int, end: int) -> list[bytes]:
        """The `leaf` or the packed `items` of a run of entries."""
        query = f"SELECT {name} FROM entries WHERE idx >= ? AND idx < ? ORDER BY idx"
        values = [value for (value,) in self.db.execute(query, (start, end)) if type(value) is bytes]
        if len(values) < min(end, self.size) - start:
            raise damaged(f"an entry from {start} to {end - 1} is missing")
        return values

    def find_leaf(self, digest: bytes) -> int | None:
        found = self._indexes("SELECT idx FROM leaf_hashes WHERE start = ?", _start_of(digest))
        return next((index for index in found if self.node(0, index) == digest), None)

    def item_tree(self, index: int) -> merkle.Tree:
        items = self.items(index)
        if len(items) <= 2 << _ITEM_LEVEL:
            return merkle.Tree.over(map(merkle.leaf_hash, items))
        kept = merkle.split_hashes(self._column("item_nodes", index, bytes))

        @lru_cache(None)
        def read(level: int, number: int) -> bytes:
            if level >= _ITEM_LEVEL:
                return merkle.root_of(kept[number << level - _ITEM_LEVEL : number + 1 << level - _ITEM_LEVEL])
            return merkle.root_of([merkle.leaf_hash(item) for item in items[number << level : number + 1 << level]])

        return merkle.Tree(read)

    def content(self, ref: Ref, room: int) -> Content | None:
        """With the value only if it has at most `room` bytes."""
        query = "SELECT salt, opening, CASE WHEN length(value) <= ? THEN value END FROM contents WHERE id = ?"
        row = self.db.execute(query, (room, id_of(ref))).get
        return Content(*row) if row and row[0] else None

    def first_copy(self, body: Body) -> int | None:
        query = "SELECT idx FROM entries WHERE writer = ? AND signed_at = ? ORDER BY idx"
        found = self._indexes(query, body.writer, body.signed_at)
        return next((index for index in found if self.entry(index).body == body), None)

    def later_act(self, record: Record) -> int | None:
        body = record.entry.body
        later = (body.writer, body.signed_at)
        if not self.db.execute("SELECT 1 FROM entries WHERE writer = ? AND signed_at > ? LIMIT 1", later).get:
            return None
        subjects: list[tuple[str, str | int]] = [("versions s", change.key) for change in record.beside.changes]
        subjects += [("marks s", id_of(target.version)) for target in record.beside.targets]
        for table, subject in subjects:
            query = f"""SELECT s.idx FROM {table} CROSS JOIN entries e
                WHERE e.idx = s.idx AND s.{"key" if isinstance(subject, str) else "id"} = ? AND s.idx >= ?
                AND e.writer = ? AND e.signed_at > ? LIMIT 1"""
            if (index := self.db.execute(query, (subject, body.seen_size, *later)).get) is not None:
                return int(index)
        return None

    # The rest of `Index`

    def fact(self, key: str, index: int) -> Fact:
        if (fact := self._versions.fact(key, index)) is None:
            raise damaged(f"its index lacks a change of entry {index}")
        return fact

    def marks(self, version: Ref, size: int) -> Sequence[Mark]:
        return self._marks(version, min(size, self.size))

    def _read_marks(self, version: Ref, size: int) -> Sequence[Mark]:
        query = "SELECT idx, position, kind, valid_to FROM marks WHERE id = ? AND idx < ? ORDER BY idx"
        return [Mark(*row) for row in self.db.execute(query, (id_of(version), size))]

    def extended(self, key: str) -> Collection[int]:
        return set(self._indexes_at(self.size, "SELECT idx FROM extended WHERE key = ?", key))

    def contradictions(self, size: int) -> Sequence[int]:
        query = "SELECT idx FROM entries INDEXED BY contradictions WHERE kind = 'contradict' ORDER BY idx"
        return [index for index in self._indexes_at(self.size, query) if index < size]

    def markings(self, start: int, size: int) -> Iterable[int]:
        query = f"SELECT idx FROM entries INDEXED BY markings WHERE {IS_MARKING} AND idx >= ? AND idx < ? ORDER BY idx"
        return (index for (index,) in self.db.execute(query, (start, size)))

    def ever_hidden(self, start: int, size: int) -> Iterable[Ref]:
        query = "SELECT DISTINCT id FROM marks WHERE id >= ? AND id < ? AND kind = 'hide' ORDER BY id"
        return (ref_of(number) for (number,) in self.db.execute(query, (id_of(Ref(start, 0)), id_of(Ref(size, 0)))))

    def children(self, version: Ref, start: int, size: int) -> Iterable[Ref]:
        query = "SELECT child FROM derivations WHERE parent = ? AND child >= ? AND child < ? ORDER BY child"
        bounds = id_of(version), id_of(Ref(start, 0)), id_of(Ref(size, 0))
        return (ref_of(child) for (child,) in self.db.execute(query, bounds))

    def _indexes(self, query: str, *bindings: str | int) -> list[int]:
        return [index for (index,) in self.db.execute(query, bindings)]

    def _node(self, level: int, number: int) -> bytes:
        index = (number + 1 << level) - 1
        if len(node := self._column("nodes", index, bytes)[32 * level : 32 * level + 32]) != merkle.HASH_BYTES:
            raise damaged(f"the hashes of entry {index} are cut short")
        return node

    def _entry(self, index: int) -> Entry:
        if merkle.leaf_hash(leaf := self.leaf(index)) != self.node(0, index):  # a damaged grant must admit nobody
            raise damaged(f"entry {index} does not match its hash")
        try:
            return Entry.parse(index, leaf)
        except BadInput as error:
            raise damaged(f"entry {index} cannot be read: {error}") from None

    def _items(self, index: int) -> Sequence[bytes]:
        try:
            return unpack_items(self._column("items", index, bytes))
        except BadInput as error:
            raise damaged(f"the changes of entry {index} cannot be read: {error}") from None

    def _included(self, index: int, size: int) -> tuple[bytes, bytes]:
        """An entry's leaf and its inclusion proof. Every reply under one head has those of the same few grants."""
        return self.leaf(index), b"".join(self.tree.prove_inclusion(index, size))

    def _logged_at(self, index: int) -> int:
        return self._column("logged_at", index, int)

    def _column(self, name: str, index: int, kind: type[T]) -> T:
        if not isinstance(value := self.db.execute(f"SELECT {name} FROM entries WHERE idx = ?", (index,)).get, kind):
            raise damaged(f"entry {index} is missing, or its column {name} cannot be read")
        return value


def damaged(how: str) -> VerificationFailed:
    return VerificationFailed(f"the log's database is damaged: {how}", code="damaged")


def _start_of(digest: bytes) -> int:
    return int.from_bytes(digest[:6], signed=True)


def _item_nodes(items: Sequence[bytes]) -> bytes | None:
    if len(items) <= 2 << _ITEM_LEVEL:
        return None
    row = [merkle.leaf_hash(item) for item in items]
    for _ in range(_ITEM_LEVEL):
        row = merkle.parent_row(row)
    return b"".join(row)
