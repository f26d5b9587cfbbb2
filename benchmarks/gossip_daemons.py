"""How long evidence of a fork takes to reach every one of several real daemons on loopback.

    python -m benchmarks.gossip_daemons

The nodes stand in a line and each knows only the next, so the evidence has the longest way to go. Once all follow
the log, the copy that the last node polls is swapped for another history. The clock runs from the swap until every
node has an evidence file; each file is then judged offline.
"""

import argparse
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from tests.support.gossip import GossipNode
from tests.support.liars import History, PlainLog

TARGET_SECONDS = 3.0


def measure(count: int, interval: float, *, pushed: bool) -> float:
    """If `pushed`, each node dials away from the fork; otherwise towards it, and must wait for its own round."""
    history = History(1_000)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        log, copy = stack.enter_context(PlainLog(history)), stack.enter_context(PlainLog(history))
        nodes: list[GossipNode] = []
        for number in range(count):
            followed = copy if number == (count - 1 if pushed else 0) else log
            peer = ["--peer", nodes[-1].url] if nodes else []
            node = GossipNode(Path(folder, str(number)), history, "--log", followed.url, "--interval", interval, *peer)
            stack.enter_context(node)
            nodes.append(node)
        for node in nodes:
            node.reaches(history.size)
        other = history.copy(900).grow(50, "other")
        copy.history, started = other, time.monotonic()
        while not all(any(node.state.glob("evidence/*.evidence")) for node in nodes):
            if time.monotonic() - started > 60:
                raise SystemExit("the evidence did not reach every node")
            time.sleep(0.005)
        elapsed = time.monotonic() - started
        if any({verdict.kind for verdict in node.verdicts()} != {"fork"} for node in nodes):
            raise SystemExit("a node holds something other than evidence of the fork")
        return elapsed


def main() -> int:
    parser = argparse.ArgumentParser(description="Time the spread of evidence between real gossip daemons.")
    parser.add_argument("--nodes", type=int, default=10)
    parser.add_argument("--interval", type=float, default=0.2)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    worst = 0.0
    print(f"{options.nodes} daemons in a line, a round every {options.interval} s")
    for pushed in (True, False):
        times = [measure(options.nodes, options.interval, pushed=pushed) for _ in range(options.runs)]
        worst = max(worst, *times)
        way = "pushed" if pushed else "pulled"
        print(f"  {way}: all hold the evidence after {statistics.median(times):.2f} s (worst {max(times):.2f} s)")
    return 0 if worst <= TARGET_SECONDS else 1


if __name__ == "__main__":
    raise SystemExit(main())
