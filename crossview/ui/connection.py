"""The WebSocket between the session and the one tab that controls it.

An update is one binary message: the length of a JSON header in four bytes, the header, and then
the JPEGs that it lists. The page answers each with ``seen``.
"""

from __future__ import annotations

import asyncio
import collections
import contextlib
import json
import struct

import pydantic
from fastapi import WebSocket, WebSocketDisconnect

from crossview.ui.messages import ORDER
from crossview.ui.session import Session, Snapshot
from crossview.ui.votes import first_problem

#: The close code that tells a tab that a newer one has the controls.
TAKEN_OVER = 4001
#: Enough for 20 frames a second over a round trip of 200 ms. A slower page skips frames.
MAX_UPDATES_IN_FLIGHT = 4


class Connection:
    """The newest tab gets the controls. Whenever they change hands, the game pauses."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._tab: _Tab | None = None

    async def serve(self, socket: WebSocket) -> None:
        await socket.accept()
        if self._tab:
            self._tab.displaced.set()
        self._tab = tab = _Tab(socket, self._session)
        loop = asyncio.get_running_loop()

        def wake() -> None:
            with contextlib.suppress(RuntimeError):  # The server has just stopped.
                loop.call_soon_threadsafe(tab.may_send.set)

        self._session.on_change = wake
        self._session.pause()
        try:
            await tab.talk()
        finally:
            if self._tab is tab:
                self._tab = None
                self._session.pause()


class _Tab:
    def __init__(self, socket: WebSocket, session: Session) -> None:
        self.displaced, self.may_send = asyncio.Event(), asyncio.Event()
        self._socket, self._session = socket, session
        self._sent: Snapshot | None = None
        self._steps_in_flight: collections.deque[int] = collections.deque()

    async def talk(self) -> None:
        self.may_send.set()
        jobs = (self._listen(), self._show(), self.displaced.wait())
        tasks = [asyncio.ensure_future(job) for job in jobs]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
        # Starlette reports a send on a socket that has closed as a RuntimeError.
        with contextlib.suppress(WebSocketDisconnect, RuntimeError):
            for result in await asyncio.gather(*tasks, return_exceptions=True):
                if isinstance(result, Exception):
                    raise result
            if self.displaced.is_set():
                await self._socket.close(TAKEN_OVER)

    async def _listen(self) -> None:
        while (received := await self._socket.receive())["type"] == "websocket.receive":
            if self.displaced.is_set():
                return
            try:
                order = ORDER.validate_json(received.get("text") or "")
                if order.type != "seen":
                    self._session.submit(order)
                elif self._steps_in_flight:
                    self._session.steps_seen = self._steps_in_flight.popleft()
                    self.may_send.set()
            except pydantic.ValidationError as error:
                await self._socket.send_text(f"That was refused. {first_problem(error)}")
            except ValueError as error:
                await self._socket.send_text(str(error))

    async def _show(self) -> None:
        while await self.may_send.wait():
            self.may_send.clear()
            latest = self._session.snapshot
            if latest is not self._sent and len(self._steps_in_flight) < MAX_UPDATES_IN_FLIGHT:
                update, self._sent = _update(self._sent, latest), latest
                self._steps_in_flight.append(latest.steps)
                await self._socket.send_bytes(update)


def _update(sent: Snapshot | None, latest: Snapshot) -> bytes:
    """Encode the state, with the pictures and the part of the trail that the page lacks."""
    had = sent.pictures if sent else {}
    pictures = {name: jpeg for name, jpeg in latest.pictures.items() if jpeg is not had.get(name)}
    start = sent.trail_length if sent and sent.trail is latest.trail else 0
    contents = {
        "state": latest.state,
        "trail_start": start,
        "trail": latest.trail[start : latest.trail_length],
        "pictures": {name: len(jpeg) for name, jpeg in pictures.items()},
    }
    # A broken network may predict NaN, which browsers cannot parse.
    header = json.dumps(json.loads(json.dumps(contents), parse_constant=lambda _: None)).encode()
    return b"".join([struct.pack(">I", len(header)), header, *pictures.values()])
