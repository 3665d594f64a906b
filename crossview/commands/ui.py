"""``crossview ui``."""

from __future__ import annotations

import importlib.util
from dataclasses import dataclass
from pathlib import Path

import tyro

from crossview.playing import Game, Player
from crossview.ui import DEFAULT_FOLDER
from crossview.ui.address import Address
from policies import checkpoints
from policies.prompting import PromptSettings

_EXTRA_PACKAGES = ("fastapi", "uvicorn", "websockets")


@dataclass(frozen=True)
class FirstPlayer:
    policy: str | None = None
    """Any that crossview run takes. By default small, or nano where small cannot be loaded."""
    policy_options: tuple[str, ...] = ()
    """Options for loading the policy, each NAME=VALUE: device=cuda precision=bfloat16"""

    def choose(self) -> tuple[Player, str | None]:
        """Return the player, and why it is not the usual one."""
        general, notice = Player("small", self.policy_options), None
        if self.policy is None and general.policy in checkpoints.shipped_names():
            try:
                general.load()
                return general, None
            except checkpoints.CheckpointError as error:
                notice = f"small cannot be loaded, so the page starts with nano. {error}"
        return Player(self.policy or "nano", self.policy_options), notice


def ui(
    address: tyro.conf.OmitArgPrefixes[Address] = Address(),  # noqa: B008
    out: Path = DEFAULT_FOLDER,
    folders: tuple[Path, ...] = (),
    game: tyro.conf.OmitArgPrefixes[Game] = Game(),  # noqa: B008
    player: tyro.conf.OmitArgPrefixes[FirstPlayer] = FirstPlayer(),
    models: tyro.conf.OmitArgPrefixes[PromptSettings] = PromptSettings(),  # noqa: B008
) -> None:
    """Steer, play and judge agents in the browser. The game and the policy are its first choices.

    Args:
        out: Where recordings, S-BC agents, levels, videos and votes are kept.
        folders: More folders whose checkpoints can be chosen, and whose recordings can be judged.
    """
    if missing := [name for name in _EXTRA_PACKAGES if importlib.util.find_spec(name) is None]:
        raise ValueError(
            f"The page needs {', '.join(missing)}. Install the ui extra: pip install -e '.[ui]'"
        )
    from crossview.ui.server import open_server

    first, notice = player.choose()
    with open_server(address, out, folders, game, first, models, notice) as server:
        server.serve_until_stopped()
