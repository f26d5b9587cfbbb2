"""Group commit for the server: a lone write commits at once, and those that arrive meanwhile share the next commit."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

from aiohttp import web
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from tlog import _limits
from tlog._errors import Error, Unavailable
from tlog._log.engine import Engine
from tlog._log.sequencer import Candidate, Outcome
from tlog._service.reads import msgpack_response
from tlog._service.serving import read_body

_INLINE_BYTES = 32 * _limits.KIB  # checking a smaller request costs less than handing it to a thread
_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5)


class Appends:
    def __init__(self, engine: Engine, registry: CollectorRegistry) -> None:
        self.failure: Error | None = None  # of the latest commit, if it was the log's own fault
        self._engine = engine
        self._thread = ThreadPoolExecutor(1, "tlog-commit")
        self._waiting: list[tuple[Candidate, asyncio.Future[Outcome]]] = []
        self._committing: asyncio.Task[None] | None = None
        self._requests = self._bytes = 0
        self._outcomes = Counter("tlog_appends", "Entries offered, by outcome.", ["outcome"], registry=registry)
        self._seconds = Histogram("tlog_commit_seconds", "Time for each commit.", buckets=_SECONDS, registry=registry)
        Gauge("tlog_queued_entries", "Appends under way.", registry=registry).set_function(lambda: self._requests)

    async def handle(self, request: web.Request) -> web.Response:
        size = _room_for(request.content_length)
        if self._requests >= _limits.QUEUED_ENTRIES or self._bytes + size > _limits.QUEUED_BYTES:
            raise Unavailable("the log has too many writes waiting: send this one again shortly", code="busy")
        self._requests, self._bytes = self._requests + 1, self._bytes + size
        try:
            return msgpack_response(await self._append(await read_body(request, _limits.APPEND_BYTES)))
        finally:
            self._requests, self._bytes = self._requests - 1, self._bytes - size

    async def close(self) -> None:
        if self._committing:
            await self._committing
        self._thread.shutdown()

    async def _append(self, data: bytes) -> bytes:
        if len(data) <= _INLINE_BYTES:
            candidate = self._open(data)
        else:
            candidate = await asyncio.to_thread(self._open, data)
        future: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        self._waiting.append((candidate, future))
        self._committing = self._committing or asyncio.create_task(self._commit_all())
        if isinstance(outcome := await future, Error):
            raise outcome
        return outcome

    def _open(self, data: bytes) -> Candidate:
        try:
            return Candidate.open(data, self._engine.origin)
        except Error as error:
            self._outcomes.labels(error.code).inc()
            raise

    async def _commit_all(self) -> None:
        while batch := self._waiting:
            self._waiting, started = [], time.perf_counter()
            commit = self._thread.submit(self._engine.sequencer.commit, [candidate for candidate, _ in batch])
            try:
                outcomes = await asyncio.wrap_future(commit)
            except Exception as error:  # a fault of ours: each request reports it, and the next batch gets its turn
                for _, future in batch:
                    if not future.done():
                        future.set_exception(error)
                continue
            self._seconds.observe(time.perf_counter() - started)
            for (_, future), outcome in zip(batch, outcomes, strict=True):
                self._count(outcome)
                if not future.done():
                    future.set_result(outcome)
        self._committing = None

    def _count(self, outcome: Outcome) -> None:
        self._outcomes.labels(outcome.code if isinstance(outcome, Error) else "logged").inc()
        if not isinstance(outcome, Error):
            self.failure = None
        elif outcome.code in ("unavailable", "damaged"):
            self.failure = outcome


def _room_for(length: int | None) -> int:
    """A small request is bounded by count alone, so that a few large or stalled ones cannot shut every writer out."""
    if length is None:
        return _limits.APPEND_BYTES
    return 0 if length <= _INLINE_BYTES else min(length, _limits.APPEND_BYTES)
