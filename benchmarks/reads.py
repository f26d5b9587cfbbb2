"""How long a verified `get` takes on a folder that holds a million changes, and how large evidence is.

    python -m benchmarks.reads [--changes N] [--keep DIR]

Each write has ten changes with 200-byte values: nine to keys drawn from 100,000, and one to the same hot key.
"""

import argparse
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

import tlog
from tlog._client.drafts import draft_put
from tlog._errors import Error
from tlog._log.sequencer import Candidate

KEYS = 100_000
PER_WRITE = 10
SAMPLES = 2_000
HOT = "hot"


def fill(log: tlog.Log, writes: int, dice: random.Random) -> None:
    """Through the log's own admission, but many writes to a commit, as a busy server would have it."""
    engine = log._connection.engine
    assert engine is not None
    while (left := writes - log.head().size + 1) > 0:
        batch = []
        for _ in range(min(left, 500)):
            keys = [HOT, *(f"user/{number}" for number in dice.sample(range(KEYS), PER_WRITE - 1))]
            signed = log._writing._sign([draft_put(key, dice.randbytes(200)) for key in keys])
            batch.append(Candidate.open(signed.encode(), log.origin))
        for outcome in engine.sequencer.commit(batch):
            if isinstance(outcome, Error):
                raise outcome


def measure(name: str, call: Callable[[], object]) -> None:
    taken = []
    for _ in range(SAMPLES):
        start = time.perf_counter()
        call()
        taken.append((time.perf_counter() - start) * 1_000)
    print(f"{name:<44} p50 {statistics.median(taken):.2f} ms   p99 {statistics.quantiles(taken, n=100)[-1]:.2f} ms")


def run(folder: Path, changes: int) -> None:
    dice = random.Random(1)
    with tlog.open(folder / "log", home=folder / "home") as log:
        fill(log, changes // PER_WRITE, dice)
        size = log.head().size
        first, last = log.version("1.0").logged_at, log.version(f"{size - 1}.0").logged_at
        print(f"{(size - 1) * PER_WRITE:,} changes; the hot key has {size - 1:,} versions")

        def past() -> datetime:
            return first + (last - first) * dice.random()

        def measure_all(name: str, key: Callable[[], str]) -> None:
            measure(f"get {name}, now", lambda: log.get(key()))
            measure(f"get {name}, at a past time", lambda: log.get(key(), at=past()))
            measure(f"get {name}, at a past valid time", lambda: log.get(key(), valid_at=past()))

        measure_all("any key", lambda: f"user/{dice.randrange(KEYS)}")
        measure_all("the hot key", lambda: HOT)
        largest = 0
        for key in (HOT, *(f"user/{dice.randrange(KEYS)}" for _ in range(200))):
            log.prove(key, at=past()).save(folder / "evidence")
            largest = max(largest, (folder / "evidence").stat().st_size)
        print(f"the largest of 201 evidence files for one key at a past time, value included: {largest:,} bytes")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--changes", type=int, default=1_000_000)
    parser.add_argument("--keep", type=Path, help="build the log here, or use the one that is here")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        run(options.keep or Path(scratch), options.changes)


if __name__ == "__main__":
    main()
