"""Reading all of a store that will only list so many."""

from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


def everything(listed: Callable[[int], Sequence[T]]) -> Sequence[T]:
    """Ask with a growing limit until it is not reached. Pages would skip rows wherever their order has ties."""
    limit = 1_000
    while len(rows := listed(limit)) >= limit:
        limit *= 10
    return rows
