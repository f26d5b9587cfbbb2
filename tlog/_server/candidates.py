"""`Candidate.open`, spread over the cores, so that the event loop stays free."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from tlog._errors import BadInput, Error
from tlog._log.sequencer import Candidate
from tlog._memory import rules
from tlog._memory.submission import Submission, split_submissions
from tlog._server.turns import Turns
from tlog._system.checkers import FEW, Checkers, Claim, check_here


class Candidates:
    def __init__(self, origin: str) -> None:
        self._origin = origin
        self._checkers = Checkers()
        self._signatures = Turns(self._check, at_once=2)
        self._thread = ThreadPoolExecutor(1, "tlog-open")  # only one, as opening makes several copies of a write

    async def small(self, data: bytes) -> Candidate:
        """Parsing it here costs less than handing it to a thread."""
        submission = Submission.parse(data)
        (signed,) = await self._signatures.take([self._claim(submission)])
        if not signed:
            raise rules.forgery(submission.body, self._origin).refusal()
        return Candidate(submission, submission.open())

    async def large(self, data: bytes) -> Candidate:
        return await asyncio.wrap_future(self._thread.submit(Candidate.open, data, self._origin))

    async def many(self, data: bytes) -> list[Candidate | Error]:
        """If one of them does not parse, the whole request is refused."""
        submissions, checking, opened = await asyncio.wrap_future(self._thread.submit(self._open_many, data))
        return [
            one if signed else rules.forgery(submission.body, self._origin).refusal()
            for submission, signed, one in zip(submissions, await asyncio.wrap_future(checking), opened, strict=True)
        ]

    async def close(self) -> None:
        await self._signatures.finish()
        self._thread.shutdown()
        self._checkers.close()

    def _open_many(self, data: bytes) -> tuple[list[Submission], Future[bytes], list[Candidate | Error]]:
        submissions = list(map(Submission.parse, split_submissions(data)))
        checking = self._checkers.check(list(map(self._claim, submissions)))
        return submissions, checking, list(map(_opened, submissions))

    def _claim(self, submission: Submission) -> Claim:
        return submission.body.public_key, submission.body.message(self._origin), submission.signature

    async def _check(self, claims: Sequence[Claim]) -> Sequence[int]:
        return check_here(claims) if len(claims) < FEW else await asyncio.wrap_future(self._checkers.check(claims))


def _opened(submission: Submission) -> Candidate | Error:
    try:
        return Candidate(submission, submission.open())
    except BadInput as error:
        return error
