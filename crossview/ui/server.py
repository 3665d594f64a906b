"""Listens on a port, and puts the page's parts together behind it."""

from __future__ import annotations

import contextlib
import secrets
import signal
import socket
from collections.abc import Iterator, Sequence
from pathlib import Path

import uvicorn

from crossview.playing import Game, Player
from crossview.ui.address import Address
from crossview.ui.app import make_app
from crossview.ui.choices import Choices
from crossview.ui.folders import Folders
from crossview.ui.guard import Guard
from crossview.ui.judging import Judging
from crossview.ui.matches import MatchRecorder
from crossview.ui.messages import MAX_MESSAGE_BYTES
from crossview.ui.session import Session
from envwrappers.runtime.files import locked
from envwrappers.runtime.listening import (
    LOOPBACK_NAMES,
    how_to_reach,
    listen,
    name_in_links,
    name_of,
)
from policies.prompting import GoalPrompter, PromptSettings

_SHUTDOWN_GRACE_S = 2


class PageServer(uvicorn.Server):
    """Serves the page at ``link``, which holds a token that is new at each start."""

    def __init__(
        self,
        listener: socket.socket,
        address: Address,
        session: Session,
        judging: Judging,
        matches: MatchRecorder,
    ) -> None:
        self.listener, self.session = listener, session
        self._host, self._port = address.host, listener.getsockname()[1]
        token = secrets.token_urlsafe(24)
        self.link = f"http://{name_in_links(address.host)}:{self._port}/?token={token}"
        names = (*LOOPBACK_NAMES, name_of(address.host), *address.allow_host)
        config = uvicorn.Config(
            Guard(make_app(session, judging, matches, token), token, names),
            log_level="warning",
            access_log=False,  # Each address holds the token.
            proxy_headers=False,
            ws_max_size=MAX_MESSAGE_BYTES,
            ws_per_message_deflate=False,  # JPEG does not shrink.
            timeout_graceful_shutdown=_SHUTDOWN_GRACE_S,
        )
        super().__init__(config)

    def serve_until_stopped(self) -> None:
        """Print the link and serve. Ctrl-C, a kill and a dropped SSH login all end it in order."""
        # uvicorn raises its signals again once it has stopped, which would skip the clean-up.
        for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(each) is not signal.SIG_IGN:  # Under nohup, stay.
                signal.signal(each, lambda *_: setattr(self, "should_exit", True))
        print(f"Open {self.link}")
        print(how_to_reach(self._host, self._port))
        print(f"Everything is kept in {self.session.folders.out}. Ctrl-C stops.", flush=True)
        self.run([self.listener])
        # Closing waits for an engine's start or a download. A second Ctrl-C gives that up.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


@contextlib.contextmanager
def open_server(
    address: Address,
    out: Path,
    more_folders: Sequence[Path],
    game: Game,
    player: Player,
    models: PromptSettings,
    notice: str | None = None,
) -> Iterator[PageServer]:
    """Check every flag and open the first episode. Leaving saves a recording in progress.

    Args:
        notice: what the page says at first.
    """
    with contextlib.ExitStack() as parts:
        listener = parts.enter_context(listen(address.host, address.port, "crossview ui"))
        folders = Folders(out, more_folders)
        try:
            parts.enter_context(locked(folders.lock_file, wait=False))
        except BlockingIOError:
            raise ValueError(
                f"Another crossview ui is using {folders.out}. Open its link, or give --out."
            ) from None
        choices, judging = Choices(game, player, folders), Judging(folders)
        session = Session(choices, GoalPrompter(models), notice)
        parts.callback(session.close)
        matches = parts.enter_context(contextlib.closing(MatchRecorder(choices)))
        yield PageServer(listener, address, session, judging, matches)
