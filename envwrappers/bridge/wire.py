"""The bridge's messages: JSON, then the raw bytes of any arrays in it.

Pickle would run the other side's code, and its numpy 2 arrays do not open under numpy 1.
Both ends load this file, so it needs only Python 3.8 and any numpy.
"""

from __future__ import annotations

import json
import math
import re
import socket
import struct
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

MAX_MESSAGE_BYTES = 256 * 2**20
MAX_JSON_BYTES = 16 * 2**20

_LENGTHS = struct.Struct("<QQ")  # Of the JSON, and of the arrays.
_ARRAY = "__array__"
_RAW_KINDS = "biuf"
_RAW_TYPE = re.compile(f"[<>|][{_RAW_KINDS}][0-9]{{1,2}}")
_MAX_AXES = 32


def encode(message: Any) -> list[Any]:
    """Return a message's buffers. Tuples become lists, and numpy's scalars Python's."""
    arrays: list[np.ndarray] = []

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.dtype.kind in _RAW_KINDS and value.ndim:
            offset = sum(array.nbytes for array in arrays)
            arrays.append(np.ascontiguousarray(value).reshape(-1).view(np.uint8))
            return {_ARRAY: [value.dtype.str, value.shape, offset]}
        if isinstance(value, (np.ndarray, np.generic)):
            return value.tolist()
        if isinstance(value, Mapping):
            return dict(value)
        raise TypeError(f"The bridge carries plain data and arrays, not {type(value).__name__}.")

    text = json.dumps(message, default=plain).encode("ascii")
    array_bytes = sum(array.nbytes for array in arrays)
    _check_size(len(text), array_bytes)
    return [_LENGTHS.pack(len(text), array_bytes) + text, *arrays]


def decode(text: bytes | bytearray, arrays: bytearray) -> Any:
    """Return a message, or raise ``ValueError``."""

    def restore(fields: dict[str, Any]) -> Any:
        return _array_in(arrays, *fields[_ARRAY]) if _ARRAY in fields else fields

    try:
        return json.loads(text, object_hook=restore)
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise ValueError(f"A message is damaged: {error}") from error


def _array_in(arrays: bytearray, dtype: str, shape: list[int], offset: int) -> np.ndarray:
    sizes_are_whole = len(shape) <= _MAX_AXES and all(type(x) is int and x >= 0 for x in shape)
    if not (_RAW_TYPE.fullmatch(dtype) and sizes_are_whole):
        raise ValueError("an array's type or shape is not valid")
    return np.frombuffer(arrays, dtype, math.prod(shape), offset).reshape(shape)


def pack(message: Any) -> bytes:
    """Return a message in one piece, for a transport that has frames of its own."""
    return b"".join(encode(message))


def unpack(packed: bytes) -> Any:
    """Return the message that ``pack`` was given, or raise ``ValueError``."""
    if len(packed) < _LENGTHS.size:
        raise ValueError("A message is damaged: it is too short.")
    text_bytes, array_bytes = _LENGTHS.unpack_from(packed)
    _check_size(text_bytes, array_bytes)
    end = _LENGTHS.size + text_bytes
    return decode(packed[_LENGTHS.size : end], bytearray(memoryview(packed)[end:]))


def as_received(message: Any) -> Any:
    """Return a copy of a message, just as the other end would get it."""
    return unpack(pack(message))


def send(connection: socket.socket, buffers: list[Any]) -> None:
    for buffer in buffers:
        connection.sendall(buffer)


def receive(connection: socket.socket, deadline: float | None = None) -> Any:
    """Read a message, or raise ``EOFError``, or ``socket.timeout`` past a monotonic deadline."""
    text_bytes, array_bytes = _LENGTHS.unpack(_read(connection, _LENGTHS.size, deadline))
    _check_size(text_bytes, array_bytes)
    return decode(_read(connection, text_bytes, deadline), _read(connection, array_bytes, deadline))


def _check_size(text_bytes: int, array_bytes: int) -> None:
    for what, size, limit in (
        ("A message", text_bytes + array_bytes, MAX_MESSAGE_BYTES),
        ("A message's JSON", text_bytes, MAX_JSON_BYTES),
    ):
        if size > limit:
            raise ValueError(f"{what} of {size:,} bytes is over the limit of {limit:,}.")


def _read(connection: socket.socket, size: int, deadline: float | None) -> bytearray:
    content = bytearray(size)
    unfilled = memoryview(content)
    while unfilled:
        connection.settimeout(None if deadline is None else max(deadline - time.monotonic(), 1e-3))
        count = connection.recv_into(unfilled)
        if not count:
            raise EOFError("The other end closed the connection.")
        unfilled = unfilled[count:]
    return content
