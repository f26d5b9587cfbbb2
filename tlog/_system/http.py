"""Outgoing HTTP with bounds. It dials only the address it was given: no redirects and no proxies."""

import http.client
import io
import os
import socket
import time
import zlib
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

from tlog._errors import BadInput, Unavailable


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
        port = parts.port or {"http": 80, "https": 443}.get(parts.scheme)
        host = (parts.hostname or "").encode("idna").decode()
    except ValueError as error:
        raise BadInput(f"{url!r} is not a URL: {error}") from None
    if parts.scheme not in ("http", "https") or not host or " " in host or not host.isprintable():
        raise BadInput(f"{url!r} is not a URL of the form http[s]://HOST[:PORT][/PATH]")
    if parts.query or parts.fragment or parts.username:
        raise BadInput(f"{url!r} must have no user name, query or fragment")
    return f"{parts.scheme}://{f'[{host}]' if ':' in host else host}:{port}{quote(parts.path.rstrip('/'), '/%:@+')}"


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
        while True:
            connection, reused = self._connection()
            try:
                connection.timeout = _remaining(deadline)
                if connection.sock:
                    connection.sock.settimeout(connection.timeout)
                connection.response_class = partial(_Response, deadline=deadline)  # type: ignore[assignment]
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


class _TimedReader(io.RawIOBase):
    """Reads a socket until a deadline, so that a peer cannot hold us by sending a byte now and then."""

    def __init__(self, sock: socket.socket, raw: io.RawIOBase, deadline: float) -> None:
        self._sock, self._raw, self._deadline = sock, raw, deadline

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        self._sock.settimeout(_remaining(self._deadline))
        return self._raw.readinto(buffer)

    def close(self) -> None:
        self._raw.close()
        super().close()


class _Response(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *, method: str, deadline: float) -> None:
        super().__init__(sock, method=method)
        self.fp = io.BufferedReader(_TimedReader(sock, self.fp.detach(), deadline))


def _read(response: http.client.HTTPResponse, limit: int) -> Reply:
    too_long = ValueError(f"the reply is over the limit of {limit:,} bytes")
    with response:
        if (response.length or 0) > limit:
            raise too_long
        body = response.read(limit + 1 if response.length is None else None)
    if response.headers.get("Content-Encoding", "").lower() == "gzip" and len(body) <= limit:
        unzip = zlib.decompressobj(wbits=31)
        body = unzip.decompress(body, limit + 1)
        if len(body) <= limit and not unzip.eof:
            raise ValueError("the reply is cut short")
    if len(body) > limit:
        raise too_long
    return Reply(response.status, response.headers, body)
