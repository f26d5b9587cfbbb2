"""The same work on SQLite and on a PostgreSQL of its own, on this machine: python -m benchmarks.postgresql"""

import os
import secrets
import statistics
import tempfile
import time
from pathlib import Path

import tlog
from tests.support.postgresql import Cluster, find_programs
from tlog._log.folder import Folder
from tlog._log.moving import move
from tlog._storage.postgresql.address import Address

WRITES, MIB_STORED = 500, 200


def seconds(work, *args, **options):
    started = time.perf_counter()
    work(*args, **options)
    return time.perf_counter() - started


def measure(name, path):
    with tlog.open(path) as log:
        put = statistics.median(seconds(log.put, f"{name}/{n}", "x" * 200) for n in range(WRITES))
        get = statistics.median(seconds(log.get, f"{name}/{n}") for n in range(WRITES))
    print(f"{name}: median put {put * 1e3:.2f} ms, median get {get * 1e3:.2f} ms")


def main():
    with tempfile.TemporaryDirectory() as scratch, Cluster(find_programs()) as cluster:
        home, old = Path(scratch, "home"), Folder(Path(scratch, "log"))
        new = Folder(Path(scratch, "keys"), Address(cluster.address))
        os.environ.update(TLOG_HOME=str(home), PGPASSWORD=cluster.password)
        measure("SQLite", old.path)
        print(f"migrate: {(WRITES + 1) / seconds(move, old, new, home):,.0f} entries a second")
        measure("PostgreSQL", new.path)
        with tlog.open(new.path) as log:
            log.add_rule("now", prefix=None, decider="admin", grace="0s")
            for n in range(MIB_STORED):
                log.put(f"large/{n}", secrets.token_bytes(1 << 20))
            taken = seconds(log.erase, "large/0", rule="now", reason="measured")
        print(f"one erasure among {MIB_STORED} MiB of values: {taken:.1f} s")


if __name__ == "__main__":
    main()
