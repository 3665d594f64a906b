"""Keeps a served policy's token out of whatever is written or shown."""

from __future__ import annotations

import re

# A token may be before the host, or anywhere after it. Sentences' punctuation is left standing.
_ADDRESS = re.compile(
    r"""(wss?://)(?:[^\s/"\\]*@)?([^\s/?#"\\]*)(?:[^\s"<\\]*[^\s"<\\.,:;')])?""", re.IGNORECASE
)


def is_served(source: object) -> bool:
    return isinstance(source, str) and source.lower().startswith(("ws://", "wss://"))


def without_tokens(text: str) -> str:
    """Cut each WebSocket address in a text down to its host and port.

    >>> without_tokens("ws://gpu:8765/?token=abc, wss://me:abc@[::1]:80/abc and nano")
    'ws://gpu:8765, wss://[::1]:80 and nano'
    """
    return _ADDRESS.sub(r"\1\2", text)
