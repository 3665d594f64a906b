"""``crossview ui``."""

from __future__ import annotations

import importlib.util
from dataclasses import dataclass
from pathlib import Path

import tyro

from crossview.playing import Game, Player
from crossview.ui import DEFAULT_FOLDER
from policies.prompting import PromptSettings

_EXTRA_PACKAGES = ("fastapi", "uvicorn", "websockets")


@dataclass(frozen=True)
class Address:
    port: int = 8765
    """0 takes any free port."""
    host: str = "127.0.0.1"
    """The address to listen on. The link is not encrypted, so prefer an SSH tunnel to another."""
    allow_host: tuple[str, ...] = ()
    """More names that browsers reach this machine by, besides --host and localhost."""


def ui(
    address: tyro.conf.OmitArgPrefixes[Address] = Address(),
    out: Path = DEFAULT_FOLDER,
    folders: tuple[Path, ...] = (),
    game: tyro.conf.OmitArgPrefixes[Game] = Game(),  # noqa: B008
    player: tyro.conf.OmitArgPrefixes[Player] = Player("nano"),  # noqa: B008
    models: tyro.conf.OmitArgPrefixes[PromptSettings] = PromptSettings(),  # noqa: B008
) -> None:
    """Steer, play and judge agents in the browser. The game and the policy are its first choices.

    Args:
        out: Where recordings, S-BC agents, videos and votes are kept.
        folders: More folders whose checkpoints can be chosen, and whose recordings can be judged.
    """
    if missing := [name for name in _EXTRA_PACKAGES if importlib.util.find_spec(name) is None]:
        raise ValueError(
            f"The page needs {', '.join(missing)}. Install the ui extra: pip install -e '.[ui]'"
        )
    from crossview.ui.server import open_server

    with open_server(address, out, folders, game, player, models) as server:
        server.serve_until_stopped()
