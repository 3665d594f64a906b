"""The process that operates a window on its owner's behalf.

An X server keeps a synthetic key down until told otherwise. A thread of the owner could not let
go while a policy holds the interpreter's lock, or after the owner is killed. This process can.
It also keeps a frozen display from hanging the owner.
"""

from __future__ import annotations

import contextlib
import os
import select
import signal
import socket
import sys
from collections.abc import Callable
from typing import Any

from mss.exception import ScreenShotError
from Xlib import error

from envwrappers.bridge import wire
from envwrappers.desktop.hands import Hands
from envwrappers.desktop.xwindow import WindowProblem, XWindow

_OWNER_CHECK_S = 1.0


def serve(connection: socket.socket) -> None:
    settings = wire.receive(connection)
    window = XWindow(**settings["window"])
    hands = Hands(window, **settings["hands"])
    requests: dict[str, Callable[..., Any]] = {
        "take_focus": hands.take_focus,
        "withdraw": hands.withdraw,
        "act": hands.act,
        "release_all": hands.release_all,
        "capture": window.capture,
    }
    _reply(connection, result=None)
    try:
        # The owner's forked children may keep the connection open after it has gone.
        while os.getppid() == settings["owner"]:
            if select.select([connection], [], [], hands.release_lapsed() or _OWNER_CHECK_S)[0]:
                name, arguments = wire.receive(connection)
                _reply(connection, result=requests[name](**arguments))
    finally:
        hands.release_all()


def _reply(connection: socket.socket, **message: Any) -> None:
    wire.send(connection, wire.encode(message))


def main(connection: socket.socket) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with contextlib.suppress(EOFError, ConnectionError):
        try:
            serve(connection)
        except (WindowProblem, ScreenShotError) as problem:
            _reply(connection, problem=str(problem))
        except (error.BadWindow, error.BadDrawable):
            _reply(connection, problem="the window was closed")
        except error.ConnectionClosedError:
            _reply(connection, problem="the display was closed")


if __name__ == "__main__":
    main(socket.socket(fileno=int(sys.argv[1])))
