"""A folder of memory files under the log: `notes = wrap("./notes", "./memory", writer="recorder")`."""

import logging
import weakref
from collections.abc import Iterable

from tlog._client import opening
from tlog._client.connection import ADMIN
from tlog._client.log import Log
from tlog._errors import BadInput
from tlog._memory.times import When
from tlog._system.files import StrPath
from tlog.adapters._folder import checkout
from tlog.adapters._folder.findings import CHANGES, Finding
from tlog.adapters._folder.mirror import Mirror

__all__ = ["Finding", "RecordedFolder", "wrap"]

_log = logging.getLogger("tlog")


def wrap(
    folder: StrPath,
    log: Log | StrPath,
    *,
    writer: str | None = None,
    prefix: str | None = None,
    exclude: str | Iterable[str] = (),
) -> "RecordedFolder":
    """Put a folder under `log`, a folder or an open log. On first use, what it holds is recorded as observed.

    prefix   a file's key is `PREFIX/its/path`; default the folder's name
    exclude  patterns, such as `*.png`, of paths and names to leave out
    """
    opened = log if isinstance(log, Log) else opening.open(log, ADMIN if writer is None else writer)
    if writer not in (None, opened.writer):
        raise BadInput(f"the log is open as {opened.writer!r}, so it cannot write as {writer!r}")
    mirror = Mirror(folder, opened, prefix, [exclude] if isinstance(exclude, str) else exclude)
    if opened is not log:
        weakref.finalize(mirror, opened.close)
    if not mirror.adopted:
        _warn(mirror.record())
    return RecordedFolder(mirror)


class RecordedFolder:
    """What `wrap` returns. A file can change with no call to hook, so changes are recorded when you reconcile."""

    def __init__(self, mirror: Mirror) -> None:
        self._mirror = mirror

    def reconcile(self, *, record: bool = False) -> list[Finding]:
        """Where the folder differs from the log. With `record`, the log takes the folder's side, as observed."""
        return self._mirror.record() if record else self._mirror.check()

    def rollback(self, at: When | None = None, *, valid_at: When | None = None) -> list[str]:
        """Make the files what they were at a time, by new writes. Returns the keys that changed.

        The folder is recorded first, so nothing is lost.
        """
        done = checkout.rollback(self._mirror, at, valid_at)
        _warn(done)
        return [one.key for one in done if one.kind in CHANGES]


def _warn(found: Iterable[Finding]) -> None:
    for one in found:
        if one.kind not in CHANGES:
            _log.warning("%s %s: %s", one.kind, one.key, one.why)
