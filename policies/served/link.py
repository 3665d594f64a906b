"""A client's connection, on which every exchange ends by a deadline."""

from __future__ import annotations

import contextlib
import logging
import os
import socket
import threading
import time
from typing import Any

from websockets import exceptions
from websockets.sync.client import connect
from websockets.uri import parse_uri

from envwrappers.bridge import wire
from envwrappers.runtime.addresses import without_tokens

PROTOCOL = 1

_MAX_REPLY_BYTES = 2**24
_QUIET = logging.Logger("served", logging.CRITICAL)  # Each failure is raised instead.


class Link:
    """Raises ``ConnectionError`` or ``TimeoutError``, and is of no use after either.

    Attributes:
        greeting: the server's first message.
    """

    def __init__(self, address: str, timeout_s: float) -> None:
        self._name, self._timeout_s, self._pid = without_tokens(address), timeout_s, os.getpid()
        self._closing = contextlib.ExitStack()
        try:
            place = parse_uri(address)
        except (exceptions.InvalidURI, ValueError):
            message = f"{self._name} is not an address such as ws://host:port/?token=..."
            raise ValueError(message) from None
        try:
            # With a socket of ours, the token goes to no proxy and follows no redirect.
            plain = socket.create_connection((place.host, place.port), timeout_s)
            self._connection = self._closing.enter_context(
                connect(
                    address,
                    sock=plain,
                    compression=None,
                    open_timeout=timeout_s,
                    ping_interval=None,
                    close_timeout=1,
                    max_size=_MAX_REPLY_BYTES,
                    logger=_QUIET,
                )
            )
        except exceptions.InvalidStatus as error:
            reason = bytes(error.response.body or b"")[:200].decode(errors="replace").strip()
            raise ConnectionError(f"{self._name} refused: {reason or error}") from None
        except (OSError, exceptions.WebSocketException) as error:
            raise ConnectionError(
                f"Cannot connect to {self._name}: {error}. Is crossview serve running there?"
            ) from None
        self.greeting = self.exchange(None)
        if (protocol := self.greeting.get("protocol")) != PROTOCOL:
            self.close()
            other = f"it speaks protocol {protocol!r:.40}, and this crossview speaks {PROTOCOL}."
            raise ConnectionError(f"Cannot use {self._name}: {self.greeting.get('error', other)}")

    def exchange(self, packed: bytes | None) -> dict[str, Any]:
        """Send a message, if there is one, and return the server's next."""
        deadline = time.monotonic() + self._timeout_s
        # A send to a frozen server would wait for ever, and the library cannot time one out.
        alarm = threading.Timer(self._timeout_s, self._cut)
        alarm.start()
        try:
            if packed is not None:
                self._connection.send(packed)
            reply = wire.unpack(self._connection.recv(decode=False))
            if not isinstance(reply, dict):
                raise ValueError("its answer is not one of crossview's")
            return reply
        except BaseException as error:  # After Ctrl-C too, the next answer would be this one's.
            self.close()
            if not isinstance(error, exceptions.ConnectionClosed | ValueError):
                raise
            if time.monotonic() >= deadline:
                raise TimeoutError(
                    f"{self._name} did not answer within {self._timeout_s:g} s. If it is only "
                    "slow, load the policy with a longer timeout_s."
                ) from None
            raise ConnectionError(f"Lost the connection to {self._name}: {error}") from None
        finally:
            alarm.cancel()

    def close(self) -> None:
        if os.getpid() == self._pid:  # A forked copy shares its parent's socket.
            self._cut()
            self._closing.close()

    def _cut(self) -> None:
        with contextlib.suppress(OSError):
            self._connection.socket.shutdown(socket.SHUT_RDWR)
