"""Talks JSON to an OpenAI-compatible server that the user names."""

from __future__ import annotations

import http.client
import json
import math
import time
import urllib.error
import urllib.parse
import urllib.request
from typing import Any

DEFAULT_TIMEOUT_S = 60.0
MAX_REPLY_BYTES = 2**20

_BUSY_STATUSES = (429, 502, 503, 504)
_RETRY_WAITS_S = (0.5, 2.0)
_QUOTED_CHARACTERS = 300


class EndpointError(OSError):
    """A server could not be reached, was too slow, refused, or gave a reply of the wrong form."""


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """The image and the key go only to the address that the user gave."""

    def redirect_request(self, *arguments: Any, **options: Any) -> None:
        return None


class Endpoint:
    """One server.

    Args:
        url: the API's base, which usually ends in ``/v1``.
        timeout_s: for a whole call, with its retries.
    """

    def __init__(self, url: str, api_key: str | None, timeout_s: float) -> None:
        self.url = _checked_base(url)
        if not 0 < timeout_s < math.inf:
            raise ValueError(f"The time-out is a number of seconds above zero, not {timeout_s}.")
        self._api_key = (api_key or "").strip()
        if not (self._api_key.isascii() and self._api_key.isprintable()):
            raise ValueError("The API key holds a line break or a character that is not ASCII.")
        self._timeout_s = timeout_s

    def call(self, route: str, body: Any = None) -> Any:
        """POST the body, or GET without one, and return the reply. A busy server is retried."""
        url = f"{self.url}/{route}"
        deadline = time.monotonic() + self._timeout_s
        status, content = self._exchange(url, body, deadline)
        for wait_s in _RETRY_WAITS_S:
            if status in _BUSY_STATUSES and time.monotonic() + wait_s < deadline:
                time.sleep(wait_s)
                status, content = self._exchange(url, body, deadline)
        text = content.decode(errors="replace")
        if status != 200:
            raise EndpointError(f"{url} answered {status}: {self.quote(text)}.{_advice(status)}")
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            raise EndpointError(f"{url} did not answer in JSON: {self.quote(text)}.") from None

    def quote(self, reply: Any) -> str:
        """Return the start of a reply for a message."""
        return repr(self.without_key(str(reply)).strip()[:_QUOTED_CHARACTERS])

    def without_key(self, text: str) -> str:
        """Some servers repeat a key that they refuse."""
        return text.replace(self._api_key, "***") if self._api_key else text

    def _exchange(self, url: str, body: Any, deadline: float) -> tuple[int, bytes]:
        headers = {"Content-Type": "application/json", "User-Agent": "crossview"}
        if self._api_key:
            headers["Authorization"] = f"Bearer {self._api_key}"
        payload = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(url, payload, headers)
        opener = urllib.request.build_opener(_NoRedirects)
        try:
            try:
                reply = opener.open(request, timeout=max(deadline - time.monotonic(), 1e-3))
            except urllib.error.HTTPError as refusal:
                reply = refusal
            with reply:
                content = _read(reply, deadline)
        except (OSError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", error)
            if isinstance(cause, TimeoutError):
                raise EndpointError(f"{url} did not answer within {self._timeout_s:g} s.") from None
            raise EndpointError(f"Cannot reach {url}: {cause}. Is its server running?") from error
        if len(content) > MAX_REPLY_BYTES:
            raise EndpointError(f"{url} sent more than the limit of {MAX_REPLY_BYTES:,} bytes.")
        return reply.status, content


def _read(reply: Any, deadline: float) -> bytes:
    """A socket's time-out starts again with each packet, so it misses a reply that trickles."""
    content = b""
    while len(content) <= MAX_REPLY_BYTES and (piece := reply.read1(2**16)):
        content += piece
        if time.monotonic() > deadline:
            raise TimeoutError
    return content


def _checked_base(url: str) -> str:
    form = "An endpoint's address has the form http://HOST:PORT/v1"
    if not isinstance(url, str):
        raise ValueError(f"{form}, not {url!r}.")
    if set(url) & set("@?#"):  # It is shown in messages and saved with results.
        raise ValueError(f"{form}, with no password or query. Give a key as the API key.")
    try:
        parts = urllib.parse.urlsplit(url.strip())
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise ValueError(f"{form}, not {url!r}.")
    return parts.geturl().rstrip("/").removesuffix("/chat/completions")


def _advice(status: int) -> str:
    if status in (401, 403):
        return " Check the API key."
    if status == 404:
        return " Check the model's name, and the address, which usually ends in /v1."
    return " Redirects are not followed; give the final address." if 300 <= status < 400 else ""
