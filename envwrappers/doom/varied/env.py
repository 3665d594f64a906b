"""The environment that puts props and film together."""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from envwrappers.actions import Action
from envwrappers.base import DEFAULT_RESOLUTION, Frame
from envwrappers.doom.env import DoomEnv
from envwrappers.doom.varied.film import Film
from envwrappers.doom.varied.level import VariedLevel
from envwrappers.goals import Goal

# New props need a new engine, which takes as long as several episodes.
_SCENES_PER_ENGINE, _SCENES_PER_INVENTION = 12, 2


class VariedDoomEnv(DoomEnv):
    """One of the twelve tasks, for training only. ``info`` has the instance masks.

    Each seed has its own colours, light, field of view and obstacles. Shapes and textures change
    every few scenes, so a scene also depends on the seeds that came before it.

    Args:
        invents: also draw the target's shape, size and height, for one of ``REINVENTED_TASKS``.
    """

    level: VariedLevel

    def __init__(
        self, task: str, resolution: tuple[int, int] = DEFAULT_RESOLUTION, invents: bool = False
    ) -> None:
        super().__init__(task, resolution=resolution, instance_masks=True)
        self.level = VariedLevel(task, invents)
        self._scenes_per_engine = _SCENES_PER_INVENTION if invents else _SCENES_PER_ENGINE
        self._seeds_in_these_props: set[int] = set()

    def _begin(self, seed: int, options: Mapping[str, Any]) -> Frame:
        seen = self._seeds_in_these_props
        if not seen or (seed not in seen and len(seen) == self._scenes_per_engine):
            seen.clear()
            self._stop()
            self.level.dress(seed)
        seen.add(seed)
        frame = super()._begin(seed, options)
        self._film = goal_film = Film.draw(seed, self.resolution, camera=0)
        if (viewpoint := options.get("viewpoint", self.level.viewpoint)) != "first":
            goal_film = Film.draw(seed, self.resolution, camera=zlib.crc32(viewpoint.encode()))
        if goal := frame.goal:
            mask = goal_film.labels(self._fitted_labels(goal.mask))
            view = goal_film.picture(goal.view, self.resolution)
            # A sliver at the frame's edge can fall outside the lens. That scene then has no goal.
            goal = Goal(view, mask, goal.interaction) if mask.any() else None
        info = {**frame.info, "goal_instances": goal_film.labels(frame.info["goal_instances"])}
        return self._filmed(replace(frame, goal=goal, info=info))

    def _advance(self, action: Action) -> Frame:
        return self._filmed(super()._advance(action))

    def _filmed(self, frame: Frame) -> Frame:
        info = {**frame.info, "instances": self._film.labels(frame.info["instances"])}
        return replace(frame, pov=self._film.picture(frame.pov, self.resolution), info=info)
