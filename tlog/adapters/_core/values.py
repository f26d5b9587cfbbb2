"""Store values as bytes. Equal values give equal bytes."""

import json
from typing import Any

from tlog._client.queue import Value
from tlog._memory.content import BYTES, JSON, TEXT, encode_value

__all__ = ["Value", "of_bytes", "of_object", "to_object"]


def of_bytes(data: bytes) -> Value:
    """A file's contents, exactly: text if they are UTF-8."""
    try:
        data.decode()
    except UnicodeError:
        return Value(data, BYTES)
    return Value(data, TEXT)


def of_object(value: object) -> Value:
    return Value(encode_value(value)[0], JSON)


def to_object(value: Value) -> Any:
    return json.loads(value.data)
