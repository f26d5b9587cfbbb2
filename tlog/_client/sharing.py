"""Changes from concurrent calls share one write, and so one signature. Nobody waits for a timer."""

import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tlog import _limits
from tlog._client.receipt import Receipt
from tlog._memory.content import Content
from tlog._memory.submission import Submission

LARGEST = 16 * _limits.KIB  # a larger change goes by itself, so that it holds up no other
_WRITE_BYTES = _limits.ITEMS_BYTES


class Part(NamedTuple):
    """A change that is ready to be signed. `seen` is the least size of head that its references need."""

    key: str
    item: bytes
    content: Content
    seen: int

    @property
    def size(self) -> int:
        return len(self.item) + len(self.content.opening) + len(self.content.value or b"")


@dataclass(eq=False)
class Share:
    """One caller's change, and what became of the write that it went in."""

    grant: int
    part: Part
    position: int = 0
    submission: Submission | None = None  # once signed
    outcome: Receipt | BaseException | None = None
    wake: threading.Lock = field(default_factory=threading.Lock)


class Sharing:
    """One write is under way at a time. The changes that arrive meanwhile make up the next, and the first of their
    callers sends it."""

    def __init__(
        self, sign: Callable[[int, Sequence[Part]], Submission], deliver: Callable[[Submission], Receipt]
    ) -> None:
        self._sign, self._deliver = sign, deliver
        self._reset()

    def _reset(self) -> None:
        self._lock, self._signing = threading.Lock(), threading.Lock()
        self._waiting: list[Share] = []
        self._sender: Share | None = None
        self._pid = os.getpid()  # last, so that no thread of a forked child takes its parent's locks

    def send(self, share: Share) -> None:
        """Returns once the share has its outcome. If this is interrupted, the share can land only if it is signed."""
        if self._pid != os.getpid():  # a forked child has none of its parent's callers
            self._reset()
        share.wake.acquire()
        try:
            with self._lock:
                self._waiting.append(share)
                self._choose_sender()
            share.wake.acquire()
            if share.outcome is None:
                self._send_waiting(share)
        finally:
            if share.outcome is None:
                with self._signing, self._lock:
                    self._waiting = [other for other in self._waiting if other is not share]
            with self._lock:
                if self._sender is share:
                    self._sender = None
                    self._choose_sender()

    def _choose_sender(self) -> None:
        if self._sender is None and self._waiting:
            self._sender = self._waiting[0]
            self._sender.wake.release()

    def _send_waiting(self, own: Share) -> None:
        shares: list[Share] = []
        outcome: Receipt | BaseException = InterruptedError()
        try:
            with self._signing:
                self._take(own.grant, shares)
                submission = self._sign(own.grant, [share.part for share in shares])
                for position, share in enumerate(shares):
                    share.position, share.submission = position, submission
            outcome = self._deliver(submission)
        except Exception as error:
            outcome = error
        finally:
            for share in shares:
                share.outcome = outcome
                if share is not own:
                    share.wake.release()

    def _take(self, grant: int, shares: list[Share]) -> None:
        """A write has one grant, and changes each key once."""
        keys, room, left = set[str](), _WRITE_BYTES, []
        with self._lock:
            for share in self._waiting:
                part = share.part
                if share.grant == grant and part.key not in keys and part.size <= room and len(keys) < _limits.ITEMS:
                    shares.append(share)
                    keys.add(part.key)
                    room -= part.size
                else:
                    left.append(share)
            self._waiting = left
