"""Outgoing HTTP with bounds. It dials only the address it was given: no redirects and no proxies."""

import http.client
import io
import os
import re
import socket
import time
import zlib
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

from tlog._errors import BadInput, Unavailable

_ERROR_PAGE_BYTES = 64 * 1024  # a host's own error page can be longer than the small file that was asked for
_FRAMING_BYTES = 256 * 1024  # headers, chunk sizes and trailers
_ADDRESS = re.compile(r"(\[[0-9A-Fa-f]*:[^][]+\]|[^][:]+)(:[0-9]*)?")  # `urlsplit` drops stray text around brackets


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes


def is_url(text: str) -> bool:
    return "://" in text


def normal_url(url: str) -> str:
    """One spelling for each address: a lower-case host, an explicit port, and no final slash."""
    try:
        parts = urlsplit(url.strip())
        port = {"http": 80, "https": 443}.get(parts.scheme) if parts.port is None else parts.port
        host = (parts.hostname or "").encode("idna").decode()
        path = quote(parts.path.rstrip("/"), "/%:@+")
    except ValueError as error:
        raise BadInput(f"{url!r} is not a URL: {error}") from None
    if "@" in parts.netloc:  # not quoted back, as it may hold a password
        raise BadInput(f"the URL of {host!r} must have no user name or password")
    addressed = port and _ADDRESS.fullmatch(parts.netloc) and " " not in host and host.isprintable()
    if parts.scheme not in ("http", "https") or not host or not addressed:
        raise BadInput(f"{url!r} is not a URL of the form http[s]://HOST[:PORT][/PATH]")
    if parts.query or parts.fragment:
        raise BadInput(f"{url!r} must have no query or fragment")
    return f"{parts.scheme}://{f'[{host}]' if ':' in host else host}:{port}{path}"


class Endpoint:
    """A base URL with a pool of kept-alive connections. Safe to share between threads."""

    def __init__(self, url: str, timeout: float = 30.0) -> None:
        self.url = normal_url(url)
        self._parts = urlsplit(self.url)
        self._timeout = timeout
        self._idle: list[http.client.HTTPConnection] = []
        self._pid = os.getpid()

    def request(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        *,
        limit: int,
        headers: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> Reply:
        """Send a request that is safe to repeat. `limit` bounds the reply, unzipped; `timeout`, the whole exchange.

        Any status is returned. Every failure to get a whole reply is Unavailable.
        """
        deadline = time.monotonic() + (timeout or self._timeout)
        target = f"{self._parts.path}/{path}" if path else self._parts.path or "/"
        bounded = partial(_Response, deadline=deadline, budget=2 * limit + _FRAMING_BYTES)
        while True:
            connection, reused = self._connection()
            try:
                connection.timeout = _remaining(deadline)
                if connection.sock:
                    connection.sock.settimeout(connection.timeout)
                connection.response_class = bounded  # type: ignore[assignment]
                connection.request(method, target, body, {"Accept-Encoding": "gzip, identity", **(headers or {})})
                reply = _read(connection.getresponse(), limit)
            except (OSError, http.client.HTTPException, zlib.error, ValueError) as error:
                connection.close()
                if reused and not isinstance(error, TimeoutError | ValueError):
                    continue  # the server closed an idle connection
                reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
                raise Unavailable(f"no answer from {self.url}: {reason}") from None
            self._idle.append(connection)
            return reply

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _connection(self) -> tuple[http.client.HTTPConnection, bool]:
        if self._pid != os.getpid():  # a forked child must not talk over its parent's sockets
            self._idle, self._pid = [], os.getpid()
        with suppress(IndexError):
            return self._idle.pop(), True
        kind = http.client.HTTPSConnection if self._parts.scheme == "https" else http.client.HTTPConnection
        return kind(self._parts.netloc), False


def _remaining(deadline: float) -> float:
    if (left := deadline - time.monotonic()) <= 0:
        raise TimeoutError("timed out")
    return left


class _BoundedReader(io.RawIOBase):
    """Reads a socket within a deadline and a budget of bytes.

    A peer could otherwise hold us by sending a byte now and then, or fill our memory: `http.client` takes a
    negative chunk size to mean everything.
    """

    def __init__(self, sock: socket.socket, raw: io.RawIOBase, deadline: float, budget: int) -> None:
        self._sock, self._raw, self._deadline, self._budget = sock, raw, deadline, budget

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        self._sock.settimeout(_remaining(self._deadline))
        count = self._raw.readinto(buffer)
        self._budget -= count or 0
        if self._budget < 0:
            raise ValueError("the reply is far over its limit")
        return count

    def close(self) -> None:
        self._raw.close()
        super().close()


class _Response(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *, method: str, deadline: float, budget: int) -> None:
        super().__init__(sock, method=method)
        self.fp = io.BufferedReader(_BoundedReader(sock, self.fp.detach(), deadline, budget))


def _read(response: http.client.HTTPResponse, limit: int) -> Reply:
    if response.status >= 300:
        limit = max(limit, _ERROR_PAGE_BYTES)
    too_long = ValueError(f"the reply is over the limit of {limit:,} bytes")
    encoding = response.headers.get("Content-Encoding", "").strip().lower() or "identity"
    sent_limit = limit + limit // 8 + 1024 if encoding == "gzip" else limit  # gzip makes hashes longer
    with response:
        if response.status < 200:  # the real reply would be taken for the answer to the next request
            raise ValueError(f"the reply has the interim status {response.status}")
        if encoding not in ("gzip", "identity"):
            raise ValueError(f"the reply has the unknown encoding {encoding[:40]!r}")
        if (response.length or 0) > sent_limit:
            raise too_long
        body = response.read(sent_limit + 1 if response.length is None else None)
    if encoding == "gzip" and 0 < len(body) <= sent_limit:
        unzip = zlib.decompressobj(wbits=31)
        body = unzip.decompress(body, limit + 1)
        if len(body) <= limit and (not unzip.eof or unzip.unused_data):
            raise ValueError("the reply is not one whole gzip stream")
    if len(body) > limit:
        raise too_long
    return Reply(response.status, response.headers, body)
