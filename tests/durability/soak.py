"""`make soak`: inject a fault at each write and sync of each scene, and count the promises that were broken.

A fault is counted only if it struck: strace says that it failed a call or killed the process, or the power was cut.
"""

import argparse
import gc
import json
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from tests.durability.daemons import DAEMONS, Witness
from tests.durability.power import Disk
from tests.durability.scenes import PROMISES, SCENES
from tests.durability.victim import FAULTS, CannotTrace, Victim
from tests.support import scratch
from tlog._storage import sqlite

POWER = ("power cut", "torn power cut")
LEAST = 1_000
CANNOT_TRACE = 4


def traced(scene, place, fault=None, point=None):
    if isinstance(scene, Witness):
        return scene.run(place, fault, point)
    victim = Victim(lambda say: scene.work(place, say)).trace(place / "trace", fault, point)
    said = victim.finish()
    victim.struck = bool(victim.code or victim.failed_calls())
    return victim, said


def unplugged(scene, place, cut, seed):
    def work(say):
        disk = Disk(cut, seed, say)
        scene.work(place, say)
        say("operations", disk.operations)

    *said, last = Victim(work).finish()
    return last, said


def points_of(scene, fault, place):
    if fault in POWER:
        return list(range(1, unplugged(scene, place, 0, None)[0][1] + 1))
    return traced(scene, place)[0].points()


def strike(scene, fault, point, place, seed):
    """Whether the fault struck, and what the victim had been told by then."""
    if fault in POWER:
        last, said = unplugged(scene, place, point, None if fault == POWER[0] else f"{seed} {point}")
        return last == ("cut",), said
    victim, said = traced(scene, place, fault, point)
    return victim.struck, said


def soak(folder, options):
    """Yields a scene's name, a fault that struck, where it struck, and the promises that it broke."""

    def fresh(scene):
        shutil.rmtree(folder / "trial", ignore_errors=True)
        return shutil.copytree(scene.template, folder / "trial")

    for number, kind in enumerate((*SCENES, *DAEMONS)):
        possible = ("kill",) if kind in DAEMONS else (*FAULTS, *POWER)
        faults = [fault for fault in possible if fault in (options.fault or possible)]
        if not faults or kind.name not in (options.scene or [kind.name]):
            continue
        with ExitStack() as stack:
            scene, known = kind(folder / str(number), stack), {}
            for fault in faults:
                if (points := known.get(fault in POWER)) is None:
                    points = known[fault in POWER] = points_of(scene, fault, fresh(scene))
                chance = random.Random(f"{options.seed} {scene.name} {fault}")
                for point in chance.sample(points, min(len(points), options.sample or len(points))):
                    struck, said = strike(scene, fault, point, place := fresh(scene), options.seed)
                    broken = list(scene.check(place, said))
                    if struck or broken:
                        yield scene.name, fault, point, broken


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", type=int, help="so many points for each scene and fault, and not all")
    parser.add_argument("--seed", default="0")
    parser.add_argument("--scene", action="append", choices=[kind.name for kind in (*SCENES, *DAEMONS)])
    parser.add_argument("--fault", action="append", choices=[*FAULTS, *POWER])
    parser.add_argument("--synchronous", choices=["NORMAL", "OFF"], help="weaken SQLite, to see the harness fail")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if options.synchronous:
        sqlite._DURABLE = f"PRAGMA synchronous={options.synchronous}"
    tempfile.tempdir = scratch.root()  # every fault is injected, so no real disk is needed
    gc.freeze()  # or each child's collector would copy the parent's pages
    started, faults, broken = time.monotonic(), {}, Counter(dict.fromkeys(PROMISES, 0))
    with tempfile.TemporaryDirectory(prefix="tlog-soak-") as folder:
        try:
            for scene, fault, point, failures in soak(Path(folder), options):
                faults.setdefault(scene, Counter())[fault] += 1
                for promise, details in failures:
                    broken[promise] += 1
                    print(f"{scene}, {fault} at {point}: {promise}: {details}", file=sys.stderr)
        except CannotTrace as error:
            print(f"strace cannot trace here: {error}", file=sys.stderr)
            return CANNOT_TRACE
    total = sum(counts.total() for counts in faults.values())
    if options.json:
        print(json.dumps({"total": total, "faults": faults, "broken": broken}))
    else:
        for scene, counts in faults.items():
            print(f"{scene}: {counts.total()} ({', '.join(f'{n} {fault}' for fault, n in counts.items())})")
        print(f"{total:,} faults injected in {time.monotonic() - started:.0f} s")
        print(*(f"{number} {promise}" for promise, number in broken.items()), sep="\n")
    whole = not (options.sample or options.scene or options.fault)
    return 1 if broken.total() or (whole and total < LEAST) else 0


if __name__ == "__main__":
    sys.exit(main())
