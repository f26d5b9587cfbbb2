"""Checking Ed25519 signatures by the hundred, on the other cores.

Threads will not do beside busy Python code: after each signature they wait for the interpreter's lock, for far longer
than the signature took. So each thread here hands its share to a process of its own, which ends when its input does.
"""

import logging
import os
import subprocess
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

import msgpack

from tlog._standards import ed25519

Claim = tuple[bytes, bytes, bytes]  # a public key, a message and a signature

FEW = 8  # fewer than these are checked sooner than they are sent
_MOST_PROCESSES = 3
_START = "import sys; sys.path[:] = sys.argv[1:]; from tlog._system.checkers import serve; serve()"
_REPLY = b"checked:"  # so that nothing else that the process prints can pass for verdicts

_log = logging.getLogger("tlog")


def check_here(claims: Sequence[Claim]) -> bytes:
    """A byte for each claim: 1 if its signature is right, else 0."""
    return bytes([ed25519.verifies(*claim) for claim in claims])


class Checkers:
    """No process starts until there is work for it. If one fails, its thread does the work."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_PROCESSES), "tlog-check")
        self._processes: dict[int, subprocess.Popen[bytes] | None] = {}

    def check(self, claims: Sequence[Claim]) -> Future[bytes]:
        """As `check_here`."""
        if len(claims) >= FEW:
            return self._threads.submit(self._check_elsewhere, claims)
        done: Future[bytes] = Future()
        done.set_result(check_here(claims))
        return done

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        for process in filter(None, self._processes.values()):
            _end(process)

    def _check_elsewhere(self, claims: Sequence[Claim]) -> bytes:
        thread = threading.get_ident()
        with suppress(OSError):
            if thread not in self._processes:
                self._processes[thread] = None
                command, pipe = [sys.executable, "-c", _START, *sys.path], subprocess.PIPE
                self._processes[thread] = subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True)
            if (process := self._processes[thread]) and process.stdin and process.stdout:
                packed = msgpack.packb(claims)
                process.stdin.write(len(packed).to_bytes(8) + packed)
                process.stdin.flush()
                reply = process.stdout.read(len(_REPLY) + len(claims))
                if reply.startswith(_REPLY) and len(reply) == len(_REPLY) + len(claims):
                    return reply.removeprefix(_REPLY)
        if process := self._processes[thread]:
            _log.warning("a process that checks signatures has failed, so they will be checked more slowly")
            self._processes[thread] = None
            _end(process)
        return check_here(claims)


def serve() -> None:
    source, sink = sys.stdin.buffer, sys.stdout.buffer
    with suppress(BrokenPipeError, ValueError):  # its parent has gone
        while length := int.from_bytes(source.read(8)):
            sink.write(_REPLY + check_here(msgpack.unpackb(source.read(length))))
            sink.flush()


def _end(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    with suppress(OSError), process:
        pass
