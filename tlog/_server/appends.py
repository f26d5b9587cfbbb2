"""Group commit for the server: a lone write commits at once, and those that arrive meanwhile share the next commit."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

from aiohttp import web
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from tlog import _limits
from tlog._errors import Error
from tlog._log.engine import Engine
from tlog._log.sequencer import Candidate, Outcome
from tlog._server.preview import preview
from tlog._server.writers import Writers
from tlog._service.reads import msgpack_response
from tlog._service.room import Room
from tlog._service.serving import body_size, read_body

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5)


class Appends:
    def __init__(self, engine: Engine, registry: CollectorRegistry, writer_rate: int) -> None:
        self.failure: Error | None = None  # of the latest commit, if it was the log's own fault
        self._engine = engine
        self._thread = ThreadPoolExecutor(1, "tlog-commit")
        self._waiting: list[tuple[Candidate, asyncio.Future[Outcome]]] = []
        self._committing: asyncio.Task[None] | None = None
        self._opener = ThreadPoolExecutor(1, "tlog-open")
        self._writers = Writers(engine, writer_rate)
        self._entries = Room(_limits.QUEUED_ENTRIES, "writes waiting")
        self._small = Room(_limits.QUEUED_SMALL_BYTES, "writes waiting")
        self._large = Room(_limits.QUEUED_BYTES, "large writes waiting")
        self._outcomes = Counter("tlog_appends", "Entries offered, by outcome.", ["outcome"], registry=registry)
        self._seconds = Histogram("tlog_commit_seconds", "Time for each commit.", buckets=_SECONDS, registry=registry)
        Gauge("tlog_queued_entries", "Appends under way.", registry=registry).set_function(lambda: self._entries.used)

    async def handle(self, request: web.Request) -> web.Response:
        try:
            length = request.content_length
            small = length is not None and length <= _limits.SMALL_APPEND_BYTES
            reply = await (self._append_small(request) if small else self._append_large(request))
        except Error as error:
            self._outcomes.labels(error.code).inc()
            raise
        self._outcomes.labels("logged").inc()
        return msgpack_response(reply)

    async def close(self) -> None:
        if self._committing:
            await self._committing
        self._thread.shutdown()
        self._opener.shutdown()

    async def _append_small(self, request: web.Request) -> bytes:
        """It takes room only once it has arrived, and not the room of large ones, so that neither they nor a stalled
        one can shut every writer out. Checking it here costs less than handing it to a thread."""
        data = await read_body(request, _limits.SMALL_APPEND_BYTES)
        self._entries.check()  # a full queue need not pay for a signature
        candidate = Candidate.open(data, self._engine.origin)
        await self._writers.recognise(candidate.submission.body)
        with self._entries.held(), self._small.held(len(data)):
            self._writers.charge(candidate.submission.body)
            return await self._commit(candidate)

    async def _append_large(self, request: web.Request) -> bytes:
        """It takes room before most of it is read. One thread checks them all, as that makes several copies of each."""
        size, origin = body_size(request, _limits.APPEND_BYTES), self._engine.origin
        body, start = await preview(request, origin)
        await self._writers.recognise(body)
        with self._entries.held(), self._large.held(size):
            self._writers.charge(body)
            opening = self._opener.submit(Candidate.open, await read_body(request, size, start), origin)
            return await self._commit(await asyncio.wrap_future(opening))

    async def _commit(self, candidate: Candidate) -> bytes:
        future: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        self._waiting.append((candidate, future))
        self._committing = self._committing or asyncio.create_task(self._commit_all())
        if isinstance(outcome := await future, Error):
            raise outcome
        return outcome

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
                self._judge_health(outcome)
                if not future.done():
                    future.set_result(outcome)
        self._committing = None

    def _judge_health(self, outcome: Outcome) -> None:
        if not isinstance(outcome, Error):
            self.failure = None
        elif outcome.code in ("unavailable", "damaged"):
            self.failure = outcome
