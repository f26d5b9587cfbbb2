"""The one place that reads the wall clock."""

import time


def now() -> int:
    """Microseconds since the epoch."""
    return time.time_ns() // 1_000


def seconds() -> int:
    return now() // 1_000_000
