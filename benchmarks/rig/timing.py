"""Timing calls, and taking turns, so that a change in the machine's mood falls on every side alike."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

T = TypeVar("T")


def milliseconds(call: Callable[[], object], count: int, pause: Callable[[], float] | None = None) -> list[float]:
    taken = []
    for _ in range(count):
        if pause:
            time.sleep(pause())
        started = time.perf_counter()
        call()
        taken.append((time.perf_counter() - started) * 1_000)
    return taken


def in_turn(runs: Mapping[str, Callable[[], list[T]]], rounds: int) -> dict[str, list[T]]:
    """Each run's samples, over all the rounds."""
    samples: dict[str, list[T]] = {name: [] for name in runs}
    for _ in range(rounds):
        for name, run in runs.items():
            samples[name] += run()
    return samples


def latency(taken: list[float]) -> str:
    """The mean is there because it holds the work that a few calls do for the rest."""
    tail = f", p99 {statistics.quantiles(taken, n=100)[-1]:.2f}" if len(taken) >= 1_000 else ""
    return f"p50 {statistics.median(taken):.2f} ms{tail}, mean {statistics.fmean(taken):.2f}"


def rate(rates: list[float]) -> str:
    return f"{statistics.median(rates):,.0f} a second ({min(rates):,.0f} to {max(rates):,.0f})"
