"""The rows beside the heads that let a log move between databases with at most one of them in service.

    source                               target
    in service                           arriving
    in service                           arriving TOKEN, with the heads withheld
    moved TOKEN, with the heads withheld
                                         arrived TOKEN, in service

Each line is one commit. A target goes into service only once its source names its token, and a source names only
one, so no crash, rerun or second move leaves two. Without a head called `signed`, even a running server stops.
"""

import secrets

from tlog._storage.store import ARRIVING, LOST, MOVED, SERVED, Store

_ARRIVED = "arrived"
_WITHHELD = "withheld "


def is_vacant(store: Store) -> bool:
    """Whether it is empty, or out of service by a move."""
    return bool(store.head(MOVED) or store.head(ARRIVING)) or not (store.size or store.head())


def expect(target: Store) -> None:
    if not target.head(ARRIVING):
        target.db.execute("DELETE FROM heads")
        target.set_head(0, b"", ARRIVING)


def stage(source: Store, target: Store) -> bytes:
    """Give the target the heads, and return its new token."""
    target.db.execute("DELETE FROM heads")
    for name in SERVED:
        if head := source.head(name):
            target.set_head(*head, _WITHHELD + name)
    for (name,) in source.db.execute("SELECT name FROM heads"):
        if name.startswith(LOST):
            target.set_head(0, b"", name)
    target.set_head(0, token := secrets.token_hex(16).encode(), ARRIVING)
    return token


def seal(source: Store, token: bytes, place: str) -> None:
    for name in SERVED:
        _rename(source, name, _WITHHELD + name)
    source.db.execute("DELETE FROM heads WHERE name = ?", (_ARRIVED,))
    source.set_head(0, token + b" " + place.encode(errors="replace"), MOVED)


def sealed_with(source: Store) -> tuple[bytes, str] | None:
    """The token, and the place that the log went to."""
    if (moved := source.head(MOVED)) is None:
        return None
    token, _, place = moved.note.partition(b" ")
    return token, place.decode(errors="replace")


def activate(target: Store, token: bytes) -> bool:
    """False if the token is not this target's."""
    if (arriving := target.head(ARRIVING)) and arriving.note == token:
        for name in SERVED:
            _rename(target, _WITHHELD + name, name)
        _rename(target, ARRIVING, _ARRIVED)
    return (arrived := target.head(_ARRIVED)) is not None and arrived.note == token


def _rename(store: Store, old: str, new: str) -> None:
    store.db.execute("UPDATE heads SET name = ? WHERE name = ?", (new, old))
