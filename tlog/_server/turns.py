"""Work that is cheaper in bulk, with no timer: a lone item goes at once, and those that come meanwhile go together."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")


class Turns(Generic[T, R]):
    """`work` gives one result for each item, in order."""

    def __init__(self, work: Callable[[Sequence[T]], Awaitable[Sequence[R]]], at_once: int) -> None:
        self._work, self._at_once = work, at_once
        self._items: list[T] = []
        self._takers: list[tuple[int, int, asyncio.Future[Sequence[R]]]] = []
        self._running: set[asyncio.Task[object] | None] = set()

    def take(self, items: Sequence[T]) -> asyncio.Future[Sequence[R]]:
        """The items are never split between two turns."""
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Sequence[R]] = loop.create_future()
        if not self._takers and len(self._running) < self._at_once:
            self._running.add(loop.create_task(self._run()))
        self._takers.append((len(self._items), len(self._items) + len(items), future))
        self._items += items
        return future

    async def finish(self) -> None:
        await asyncio.gather(*filter(None, self._running))

    async def _run(self) -> None:
        while takers := self._takers:
            items, self._items, self._takers = self._items, [], []
            try:
                results = await self._work(items) if items else ()
            except Exception as error:  # a fault of ours: each request reports it, and the next turn goes ahead
                for _, _, future in takers:
                    if not future.done():
                        future.set_exception(error)
                continue
            for start, end, future in takers:
                if not future.done():
                    future.set_result(results[start:end])
        self._running.discard(asyncio.current_task())
