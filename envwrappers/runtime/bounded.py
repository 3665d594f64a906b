"""Reads text and JSON within the limits of docs/formats.md.

Each ``ValueError`` is a clause such as "it is over the limit", for the caller to say of what.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

MAX_DEPTH = 100
MAX_DIGITS = 100

_TOO_DEEP = f"it nests lists and objects over the limit of {MAX_DEPTH} deep"


def read_text(file: Path, max_bytes: int, errors: str = "strict") -> str:
    """Return a file's text, which is UTF-8, with LF line ends. ``errors`` is ``open``'s."""
    try:
        with file.open(encoding="utf-8-sig", errors=errors) as stream:
            text = stream.read(max_bytes + 1)
    except UnicodeDecodeError as error:
        raise ValueError(f"it is not UTF-8 text ({error}); save it as UTF-8") from error
    if len(text.encode()) > max_bytes:
        raise ValueError(f"it is over the limit of {max_bytes:,} bytes")
    return text


def parse_object(text: str) -> dict[str, Any]:
    """Return the JSON object in a text. Bad syntax raises ``json.JSONDecodeError``.

    >>> parse_object('{"a": ' + "[" * 100 + "]" * 100 + "}")
    Traceback (most recent call last):
    ValueError: it nests lists and objects over the limit of 100 deep
    """
    try:
        content = _DECODER.decode(text)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    if not isinstance(content, dict):
        raise ValueError("it is not a JSON object")
    if text.count("[") + text.count("{") > MAX_DEPTH and _is_too_deep(content):
        raise ValueError(_TOO_DEEP)
    return content


def _whole_number(digits: str) -> int:
    if len(digits) > MAX_DIGITS:
        raise ValueError(f"it has a number over the limit of {MAX_DIGITS} digits")
    return int(digits)


# Not strict, since OpenAI's recorder writes whatever was typed, control characters included.
_DECODER = json.JSONDecoder(parse_int=_whole_number, strict=False)


def _is_too_deep(content: Any) -> bool:
    level = [content]
    for _ in range(MAX_DEPTH):
        values = (each.values() if isinstance(each, dict) else each for each in level)
        level = [value for each in values for value in each if isinstance(value, (dict, list))]
    return bool(level)
