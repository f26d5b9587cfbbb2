"""Replaying a log's entries through the rulebook, a bundle at a time."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import NamedTuple

from tlog._errors import BadInput, NotPermitted, UpgradeNeeded
from tlog._memory import rules, violation
from tlog._memory.entries import Entry, Listed
from tlog._memory.items import Mismatch, Record, unpack_items
from tlog._standards import merkle
from tlog._standards.tiles import WIDTH, Tile, parse_bundle, tile_at
from tlog._storage.store import Store
from tlog_monitor._evidence import Evidence
from tlog_monitor._mirror import Mirror
from tlog_monitor._sources import Source
from tlog_monitor._troubles import Kind, Trouble, blaming
from tlog_monitor._view import View

_SIGNATURES_PER_TASK = 32

Inspect = Callable[[Store, Sequence[Record]], None]


class Auditor:
    """`inspect` sees each run of sound entries before it is committed. `advice` says how to get the role audit."""

    def __init__(
        self,
        mirror: Mirror,
        view: View,
        evidence: Evidence,
        source: Source,
        pool: Executor,
        inspect: Inspect,
        advice: str,
    ) -> None:
        self._mirror, self._view, self._evidence, self._source = mirror, view, evidence, source
        self._pool, self._inspect, self._advice = pool, inspect, advice
        self.size = mirror.entries()
        self.halted = False  # at an entry that breaks a rule: nothing after it has a meaning

    def next_bundle(self, size: int) -> None:
        """Audit towards `size`, which the view has reached. The sound entries are committed whatever follows them.

        A crash before the commit repeats the bundle, and finds its alerts already stored. A crash after it, with the
        evidence not yet filed, resumes at the accused entry.
        """
        tile = tile_at(0, self.size // WIDTH, size)
        bundle = _Bundle(tile, self._view.hashes(0, tile.number), self._fetch)
        leaves = bundle.leaves(self.size)
        with self._mirror.read() as store:
            entries = list(_readable(leaves, store))
        runs = [entries[at : at + _SIGNATURES_PER_TASK] for at in range(0, len(entries), _SIGNATURES_PER_TASK)]
        forgeries = chain.from_iterable(self._pool.map(partial(_check_signatures, self._mirror.origin), runs))
        if any(isinstance(entry.body.details, Listed) for entry in entries):
            bundle.load_changes()  # before the write lock is taken, so that a slow log holds up nothing else
        sound: list[Record] = []
        stopped: rules.Broken | Trouble | None = None
        with self._mirror.write() as store:
            try:
                for entry, forgery in zip(entries, forgeries, strict=True):
                    if forgery:
                        raise forgery
                    rules.check(record := bundle.record(entry), store)
                    store.append(record)
                    sound.append(record)
                if len(entries) < len(leaves):  # now with the history before it, which may hold an upgrade
                    rules.read_entry(store.size, leaves[len(entries)], store)
            except UpgradeNeeded as error:
                stopped = Trouble(Kind.UPGRADE_NEEDED, str(error))
            except (rules.Broken, Trouble) as error:
                stopped = error
            self._inspect(store, sound)
        self.size += len(sound)
        if isinstance(stopped, rules.Broken):
            self._accuse(stopped, leaves[len(sound)], bundle)
        elif stopped:
            raise stopped

    def _accuse(self, broken: rules.Broken, leaf: bytes, bundle: "_Bundle") -> None:
        if self.size == 0 and broken.rule in ("format", "unknown"):  # it never promised to keep our rules
            raise Trouble(Kind.WITHHELD_CHANGES, "entry 0 is not a memory log's; for any other log, give --heads-only")
        if not self._evidence.holds(broken.rule):
            assert self._view.head
            with self._mirror.read() as store:
                shown = _Accused(self._view.tree(), store, leaf, bundle)
                data = violation.prove_broken(self._view.head, self.size, broken, shown)
            self._evidence.add(data)
        self.halted = True

    def _fetch(self, tile: Tile, folder: str) -> list[bytes]:
        with blaming(Kind.WITHHELD_CHANGES, f"{tile.path(folder)} cannot be had"):
            try:
                return parse_bundle(self._source.tile(tile, folder), 2 if folder == "entries" else 4)
            except NotPermitted as error:
                advice = "" if error.code == "unauthenticated" else f". {self._advice}"
                raise Trouble(Kind.NO_ACCESS, f"{error}{advice}") from None


class _Bundle:
    """The log's files for one tile. Whatever in them the signed head does not commit to is damage, not a lie."""

    def __init__(self, tile: Tile, hashes: bytes, fetch: Callable[[Tile, str], list[bytes]]) -> None:
        self._tile, self._hashes, self._fetch = tile, merkle.split_hashes(hashes)[: tile.width], fetch
        self._changes: list[bytes] | Trouble = []

    def leaves(self, start: int) -> list[bytes]:
        """The leaves from `start` on, up to the first that is not in the tree. There is at least one."""
        found = []
        pairs = list(zip(self._fetch(self._tile, "entries"), self._hashes, strict=False))
        for leaf, expected in pairs[start - self._tile.start :]:
            if merkle.leaf_hash(leaf) != expected:
                break
            found.append(leaf)
        if not found:
            raise Trouble(Kind.WITHHELD_CHANGES, f"entry {start} is missing from its bundle, or damaged there")
        return found

    def load_changes(self) -> None:
        try:
            self._changes = self._fetch(self._tile, "changes")
        except Trouble as trouble:  # the entries up to the first that has changes can still be judged
            self._changes = trouble

    def items(self, index: int) -> Sequence[bytes]:
        if isinstance(self._changes, Trouble):
            raise self._changes
        with suppress(BadInput, IndexError):
            return unpack_items(self._changes[index - self._tile.start])
        raise _no_changes(index)

    def record(self, entry: Entry) -> Record:
        try:
            return rules.read_record(entry, self.items(entry.place) if isinstance(entry.body.details, Listed) else ())
        except Mismatch:
            raise _no_changes(entry.place) from None


class _Accused(NamedTuple):
    """A `violation.Source`: the mirror, and the one entry after it."""

    tree: merkle.Tree
    store: Store
    next_leaf: bytes
    bundle: _Bundle

    def leaf(self, index: int) -> bytes:
        return self.store.leaf(index) if index < self.store.size else self.next_leaf

    def items(self, index: int) -> Sequence[bytes]:
        if index < self.store.size:
            return self.store.items(index)
        return self.bundle.items(index) if isinstance(Entry.parse(index, self.next_leaf).body.details, Listed) else ()


def _no_changes(index: int) -> Trouble:
    return Trouble(
        Kind.WITHHELD_CHANGES, f"the changes of entry {index} are missing from their bundle, or damaged there"
    )


def _readable(leaves: Sequence[bytes], store: Store) -> Iterator[Entry]:
    with suppress(rules.Broken, UpgradeNeeded):
        for index, leaf in enumerate(leaves, store.size):
            yield rules.read_entry(index, leaf, store)


def _check_signatures(origin: str, entries: Sequence[Entry]) -> list[rules.Broken | None]:
    found: list[rules.Broken | None] = []
    for entry in entries:
        try:
            rules.check_signature(entry.body, entry.signature, origin)
            found.append(None)
        except rules.Broken as broken:
            found.append(broken)
    return found
