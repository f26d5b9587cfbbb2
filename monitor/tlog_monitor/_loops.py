"""The threads of a running monitor. Each job has its own, so a slow log or gossip node holds up nothing else."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from tlog._errors import Error, Unavailable
from tlog_monitor._monitor import Monitor

_REST_SECONDS = 0.5  # after a round that met trouble, no request can bring the next one sooner
_STOP_SECONDS = 2.0

_log = logging.getLogger("tlog")


class Loop:
    """Repeats a job every `interval` seconds, and sooner if asked."""

    def __init__(
        self, job: Callable[[], None], interval: float, stopping: threading.Event, troubled: Callable[[], object] = bool
    ) -> None:
        self.fault: Error | None = None
        self.thread = threading.Thread(target=self._run, name="rounds", daemon=True)
        self._job, self._interval, self._stopping, self._troubled = job, interval, stopping, troubled
        self._changed = threading.Condition()
        self._started = self._finished = self._wanted = 0

    def hurry(self, enough: Callable[[], bool], seconds: float) -> None:
        """Wait until `enough`, or for one whole round that starts after this call. Callers share their rounds."""
        with self._changed:
            if not enough():
                self._wanted = wanted = self._started + 1
                self._changed.notify_all()
                self._changed.wait_for(lambda: enough() or self._finished >= wanted or self._stopping.is_set(), seconds)

    def wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _run(self) -> None:
        while not self._stopping.is_set():
            with self._changed:
                self._started += 1
            self._work()
            due = time.monotonic() + self._interval
            with self._changed:
                self._finished += 1
                self._changed.notify_all()
            if self.fault or self._troubled():
                self._stopping.wait(min(self._interval, _REST_SECONDS))
            with self._changed:
                self._changed.wait_for(
                    lambda: self._wanted > self._started or self._stopping.is_set(), due - time.monotonic()
                )

    def _work(self) -> None:
        try:
            self._job()
            self.fault = None
        except Exception as error:
            if not self.fault and not self._stopping.is_set():
                _log.error("%s", error, exc_info=not isinstance(error, Error))
            self.fault = error if isinstance(error, Error) else Unavailable("a round failed; the log output says why")


class Loops:
    def __init__(self, monitor: Monitor) -> None:
        self._stopping = monitor.stopping
        loop = partial(Loop, interval=monitor.config.interval, stopping=monitor.stopping)
        self.following = {
            log.follower.origin: loop(log.follower.round, troubled=log.follower.troubles.current)
            for log in monitor.logs
        }
        self._all = [*self.following.values()]
        self._all += [loop(partial(monitor.check_values, log)) for log in monitor.logs if log.values]
        self._all += [loop(node.round) for log in monitor.logs for node in log.gossip]

    def health(self) -> None:
        """A log that is down or lying does not make the monitor unwell; a disk that fails does."""
        for loop in self._all:
            if loop.fault:
                raise Unavailable(str(loop.fault))

    def stop(self) -> None:
        self._stopping.set()
        for loop in self._all:
            loop.wake()

    @contextmanager
    def running(self) -> Iterator[None]:
        """A thread that is still waiting for the network at the end is abandoned: it has committed all that it did."""
        for loop in self._all:
            loop.thread.start()
        try:
            yield
        finally:
            self.stop()
            deadline = time.monotonic() + _STOP_SECONDS
            for loop in self._all:
                loop.thread.join(max(0.0, deadline - time.monotonic()))
