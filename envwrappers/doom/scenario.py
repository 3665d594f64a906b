"""Plays a stock ViZDoom scenario, a user's config file or a user's own game."""

from __future__ import annotations

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import vizdoom as vzd

from envwrappers.actions import STEPS_PER_SECOND
from envwrappers.doom.controls import TICS_PER_SECOND
from envwrappers.doom.level import Opening, Verdict


class ScenarioLevel:
    """Keeps the scenario's map, rules and rewards."""

    reset_options: tuple[str, ...] = ()
    engine_may_end = True

    def __init__(self, game: vzd.DoomGame) -> None:
        # The adapter counts the steps, as the engine draws no frame at its own time limit.
        timeout_tics = self._timeout_tics = game.get_episode_timeout()
        self.step_limit = math.ceil(timeout_tics * STEPS_PER_SECOND / TICS_PER_SECOND) or None

    def configure(self, game: vzd.DoomGame, folder: Path) -> None:
        game.set_episode_timeout(0)

    def restore(self, game: vzd.DoomGame) -> None:
        """Give a caller's game its time limit back."""
        game.set_episode_timeout(self._timeout_tics)

    def begin(self, game: vzd.DoomGame, seed: int, options: Mapping[str, Any]) -> Opening:
        game.set_seed(seed % 2**32)
        game.new_episode()
        self._was_rewarded = False
        return Opening(game.get_state())

    def assess(self, game: vzd.DoomGame, state: vzd.GameState | None, reward: float) -> Verdict:
        # A step is two tics at most, and what they earn for staying alive is no achievement.
        self._was_rewarded |= reward > 2 * max(game.get_living_reward(), 0) + 1e-9
        if state is not None:
            return Verdict(reward)
        if game.is_player_dead():
            return Verdict(reward, terminated=True, failure="death")
        # Scenarios leave the map after a miss too, so only a reward tells a win.
        won = self._was_rewarded
        return Verdict(reward, terminated=True, success=won, failure=None if won else "ended")
