"""Fetching a log's bundles, and every check on them that needs no history."""

import time
from collections.abc import Sequence
from contextlib import suppress

from tlog import _limits
from tlog._errors import BadInput, NotPermitted
from tlog._memory import rules
from tlog._memory.entries import Entry, Listed
from tlog._memory.items import Mismatch, Record, unpack_items
from tlog._standards import merkle
from tlog._standards.tiles import WIDTH, Tile, parse_bundle, tile_at
from tlog._system.checkers import Checkers
from tlog_monitor._sources import Source
from tlog_monitor._troubles import Kind, Trouble, blaming
from tlog_monitor._view import View

# A stretch is audited in one commit. It ends with the bundle that passes one of these.
_STRETCH_BYTES, _STRETCH_SECONDS = 2 * _limits.MIB, 1.0


class Fetcher:
    """`advice` says how to get the role audit."""

    def __init__(self, origin: str, source: Source, view: View, checkers: Checkers, advice: str) -> None:
        self.origin, self.checkers = origin, checkers
        self._source, self._view, self._advice = source, view, advice

    def bundle(self, start: int, size: int) -> "Bundle":
        tile = tile_at(0, start // WIDTH, size)
        return Bundle(self, tile, start, self._view.hashes(0, tile.number))

    def stretch(self, start: int, size: int) -> list["Bundle"]:
        """One bundle or more, from `start` towards `size`. Only the last can fall short of its tile's end."""
        bundles: list[Bundle] = []
        room, deadline = _STRETCH_BYTES, time.monotonic() + _STRETCH_SECONDS
        while True:
            bundles.append(bundle := self.bundle(start, size))
            start, room = bundle.end, room - bundle.weight
            if not bundle.whole or start == size or room <= 0 or time.monotonic() > deadline:
                return bundles

    def fetch(self, tile: Tile, folder: str) -> list[bytes]:
        with blaming(Kind.WITHHELD_CHANGES, f"{tile.path(folder)} cannot be had"):
            try:
                return parse_bundle(self._source.tile(tile, folder), 2 if folder == "entries" else 4)
            except NotPermitted as error:
                advice = "" if error.code == "unauthenticated" else f". {self._advice}"
                raise Trouble(Kind.NO_ACCESS, f"{error}{advice}") from None


class Bundle:
    """The log's files for one tile, from entry `start` on. What the head does not commit to is damage, not a lie.

    Each list stops at its first failure: `leaves` are in the tree, `entries` parse too, and `records` have their
    items. `fault` is why the next one failed, unless it is a leaf that does not parse: only history can judge that.
    """

    def __init__(self, fetcher: Fetcher, tile: Tile, start: int, hashes: bytes) -> None:
        self._tile, self.start = tile, start
        self.leaves: list[bytes] = []
        self.entries: list[Entry] = []
        self.records: list[Record] = []
        self.fault: rules.Broken | Trouble | None = None
        self._changes: list[bytes] | Trouble = []
        try:
            self._take_leaves(fetcher.fetch(tile, "entries"), merkle.split_hashes(hashes)[: tile.width])
        except Trouble as trouble:
            self.fault = trouble
        self.signed = fetcher.checkers.check(
            [(body.public_key, body.message(fetcher.origin), signature) for _, _, body, signature in self.entries]
        )
        self.weight = sum(map(len, self.leaves))
        if any(isinstance(entry.body.details, Listed) for entry in self.entries):
            try:
                self._changes = fetcher.fetch(tile, "changes")
                self.weight += sum(map(len, self._changes))
            except Trouble as trouble:  # the entries up to the first that has changes can still be judged
                self._changes = trouble
        self._take_records()
        self.end = start + len(self.records)
        self.whole = self.end == tile.start + tile.width

    def items(self, index: int) -> Sequence[bytes]:
        if isinstance(self._changes, Trouble):
            raise self._changes
        try:
            return unpack_items(self._changes[index - self._tile.start])
        except (BadInput, IndexError):
            raise _no_changes(index) from None

    def _take_leaves(self, leaves: Sequence[bytes], hashes: Sequence[bytes]) -> None:
        skipped = self.start - self._tile.start
        for leaf, expected in zip(leaves[skipped:], hashes[skipped:], strict=False):
            if merkle.leaf_hash(leaf) != expected:
                break
            self.leaves.append(leaf)
        if not self.leaves:
            raise Trouble(Kind.WITHHELD_CHANGES, f"entry {self.start} is missing from its bundle, or damaged there")
        with suppress(BadInput):
            for index, leaf in enumerate(self.leaves, self.start):
                self.entries.append(Entry.parse(index, leaf))

    def _take_records(self) -> None:
        try:
            for entry in self.entries:
                items = self.items(entry.place) if isinstance(entry.body.details, Listed) else ()
                self.records.append(rules.read_record(entry, items))
        except Mismatch:
            self.fault = _no_changes(self.start + len(self.records))
        except (rules.Broken, Trouble) as fault:
            self.fault = fault


def _no_changes(index: int) -> Trouble:
    return Trouble(
        Kind.WITHHELD_CHANGES, f"the changes of entry {index} are missing from their bundle, or damaged there"
    )
