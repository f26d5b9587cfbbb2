"""Turning the newest signed head into one that clients accept, by having the witnesses cosign it."""

import logging
import time
from functools import partial

from tlog import _limits
from tlog._errors import Unavailable, VerificationFailed
from tlog._log.witnesses import Witnesses
from tlog._standards.policy import Policy
from tlog._storage.database import Database
from tlog._storage.store import Store, StoredHead
from tlog._system import clock, files

COSIGNED = "cosigned"
_IDLE_SECONDS = 30  # how old an idle log lets its cosignatures grow, unless #max-age asks for less
_RETRY_SECONDS = 1.0

_log = logging.getLogger("tlog")


class Publisher:
    def __init__(self, database: Database, policy: Policy) -> None:
        self._database, self._policy = database, policy
        self._witnesses = Witnesses(policy)
        self._lock_path = database.path.with_name("witness.lock")
        self._oldest = min(_IDLE_SECONDS, (policy.max_age or 3 * _IDLE_SECONDS) / 3)
        self._dated: tuple[bytes, int] = (b"", 0)
        self._rested_at = 0.0
        self.failure: Unavailable | None = None  # of the latest attempt

    def publish(self, size: int = 0) -> StoredHead:
        """A cosigned head of at least `size` entries; with no size, the newest head, cosigned afresh.

        A crash before this is done leaves entries that are committed but that no client was told of. The next call
        publishes them, and their writers' retries get receipts.
        """
        with files.locked(self._lock_path):  # processes take turns, or each would find the witnesses ahead of it
            with self._database.read() as store:
                cosigned, signed = store.head(COSIGNED), store.head()
            if cosigned and 0 < size <= cosigned.size and self._seconds(cosigned.note):
                return cosigned
            assert signed is not None
            try:
                note = self._witnesses.cosign(signed.note, partial(self._prove, new=signed.size))
            except Unavailable as error:
                self.failure, self._rested_at = error, time.monotonic() + _RETRY_SECONDS
                raise
            self.failure = None
            seen_by = self._policy.witnessed_by(self._policy.open_head(note).cosignatures)
            with self._database.write() as store:
                store.set_head(signed.size, note, COSIGNED)
                store.add_sighting(signed.size, seen_by or 0, note)
            return StoredHead(signed.size, note)

    def refresh(self) -> None:
        """Publish if the cosignatures are growing old, or entries were left behind. On failure the old head stays."""
        if time.monotonic() >= self._rested_at:
            with self._database.read() as store:
                due = self._due(store)
            if due:
                try:
                    self.publish()
                except Unavailable as error:
                    _log.debug("%s", error)

    def close(self) -> None:
        self._witnesses.close()

    def _due(self, store: Store) -> bool:
        if (cosigned := store.head(COSIGNED)) is None or clock.seconds() - self._seconds(cosigned.note) > self._oldest:
            return True
        return store.size > cosigned.size and clock.now() - store.logged_at(cosigned.size) > _limits.SECOND

    def _seconds(self, note: bytes) -> int:
        """Since when a quorum has vouched for the note; 0 if the policy has changed and it has none now."""
        dated = self._dated
        if dated[0] != note:
            try:
                dated = note, self._policy.witnessed_since(self._policy.open_head(note).cosignatures) or 0
            except VerificationFailed:
                dated = note, 0
            self._dated = dated
        return dated[1]

    def _prove(self, old: int, new: int) -> list[bytes]:
        with self._database.read() as store:
            return store.tree.prove_consistency(old, new)
