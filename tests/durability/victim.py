"""A forked child that does some work while strace makes one of its system calls fail, or kills it there."""

import ctypes
import os
import pickle
import re
import signal
import socket
import subprocess
import sys
import traceback
from collections import Counter
from typing import NamedTuple

CALLS = "write,pwrite64,fsync,fdatasync,ftruncate,?unlink,unlinkat,?rename,?renameat,?link,linkat"
_ACTIONS = {
    "kill": "signal=KILL:when={}",
    "EIO": "error=EIO:when={}",
    "ENOSPC": "error=ENOSPC:when={}",
    "lasting EIO": "error=EIO:when={}+",
}
FAULTS = tuple(_ACTIONS)
_PR_SET_PTRACER = 0x59616D61
_PATIENCE_SECONDS = 60


class CannotTrace(Exception):
    pass


class Point(NamedTuple):
    """The call of that name that is a thread's `number`th."""

    call: str
    number: int


class Victim:
    """Runs `work(say)` once `finish` or `release` is called. What it says is kept, however it ends.

    It never exits cleanly: whatever `work` leaves open is left as a crash would leave it.
    """

    def __init__(self, work):
        self._socket, theirs = socket.socketpair()
        self._strace = None
        sys.stdout.flush()
        self.pid = os.fork()
        if self.pid == 0:
            self._socket.close()
            _live(work, theirs)
        theirs.close()
        self._socket.recv(1)

    def trace(self, output, fault=None, point=None):
        inject = ["-e", f"inject={point.call}:{_ACTIONS[fault].format(point.number)}"] if fault else []
        command = ["strace", "-f", "-y", "-s0", "-o", output, "-e", f"trace={CALLS}", *inject, "-p", str(self.pid)]
        self._output, self._strace = output, subprocess.Popen(command, stderr=subprocess.PIPE)
        if b" attached" not in (line := self._strace.stderr.readline()):
            self.kill()
            self.finish()
            raise CannotTrace(line.decode())
        return self

    def release(self):
        self._socket.shutdown(socket.SHUT_WR)

    def kill(self):
        os.kill(self.pid, signal.SIGKILL)

    def finish(self, *, released=False):
        """What it said. `code` is then its exit code, and `calls` the lines of its trace."""
        if not released:
            self.release()
        said = []
        with self._socket, self._socket.makefile("rb") as stream:
            while stream.peek(1):
                said.append(pickle.load(stream))
        self.code = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        if self._strace:
            self._strace.communicate()
            self.calls = self._output.read_text().splitlines() if self._output.exists() else []
        assert self.code in (0, -signal.SIGKILL), f"exit {self.code}: {said[-1:]}"
        return said

    def points(self):
        """Each call that it made on a file, in order."""
        seen, points = Counter(), {}
        for line in self.calls:
            if found := re.match(r"(\d+) +(\w+)\(", line):
                seen[found.groups()] += 1
                if not re.search(r"\(\d+<(?!/)|</dev/(?!shm/)", line):
                    points[Point(found[2], seen[found.groups()])] = None
        return list(points)

    def failed_calls(self):
        return sum("(INJECTED)" in line for line in self.calls)


def _live(work, channel):
    code = 1
    try:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(_PATIENCE_SECONDS)
        if sys.platform == "linux":  # under Yama, a process is traced only by an ancestor, or by one that it names
            ctypes.CDLL(None).prctl(_PR_SET_PTRACER, ctypes.c_ulong(os.getppid()), 0, 0, 0)
        channel.sendall(b"!")
        channel.recv(1)
        work(lambda *words: channel.sendall(pickle.dumps(words)))  # a socket, so that saying is not a `write`
        code = 0
    except BaseException:
        channel.sendall(pickle.dumps(("failed", traceback.format_exc())))
    finally:
        os._exit(code)
