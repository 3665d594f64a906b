"""Lets in only the page that was opened from the printed link."""

from __future__ import annotations

import hmac
import re
from collections.abc import Iterable

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HOST = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[\w.-]+))(?::\d{1,5})?")
# A module's imports cannot carry a query, and a cookie would go to every port of the machine.
_STATIC_PATH = re.compile(r"/static/([^/]+)/")
_RESPONSE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """Refuses requests and WebSockets with a foreign ``Host`` or ``Origin``, or without the token.

    Args:
        names: what this machine may be called. Any port goes, since a tunnel may change it.
    """

    def __init__(self, app: ASGIApp, token: str, names: Iterable[str]) -> None:
        self._app = app
        self._token = token.encode()
        self._names = {name.lower().strip("[]") for name in names}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_RESPONSE_HEADERS)
            await send(message)

        if scope["type"] == "lifespan" or not (refusal := self._refusal(HTTPConnection(scope))):
            await self._app(scope, receive, send_with_headers)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})  # Before the handshake, this is a 403.
        else:
            await PlainTextResponse(refusal, 403)(scope, receive, send_with_headers)

    def _refusal(self, request: HTTPConnection) -> str | None:
        host = request.headers.get("host", "").lower()
        parts = _HOST.fullmatch(host)
        if not parts or (parts["ipv6"] or parts["name"]) not in self._names:
            return "This Host is not allowed. To allow it, start crossview ui with --allow-host."
        origin = request.headers.get("origin")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            return "Requests from another site's Origin are refused."
        in_path = _STATIC_PATH.match(request.scope["path"])
        token = request.query_params.get("token") or (in_path[1] if in_path else "")
        if not hmac.compare_digest(token.encode(errors="replace"), self._token):
            return "The token is missing or out of date. Open the link that crossview ui printed."
        return None
