"""A task's scenes with other props, obstacles and camera heights."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np
import vizdoom as vzd

from envwrappers.doom.tasks.actors import editor_numbers, textured_task_wad
from envwrappers.doom.tasks.layout import polar
from envwrappers.doom.tasks.level import TaskLevel
from envwrappers.doom.tasks.loader import MapLoader
from envwrappers.doom.tasks.scene import Camera, Plot, Rect, Scene
from envwrappers.doom.varied.inventions import reinvented
from envwrappers.doom.varied.props import draw_task, draw_textures
from envwrappers.goals import Goal

_MAX_HEAD_START_UNITS = 360
_MAX_CAMERA_LIFT_UNITS = 80
_BARRIER_ATTEMPTS = 10


class VariedLevel(TaskLevel):
    def __init__(self, name: str, invents: bool) -> None:
        super().__init__(name, "side")
        self._plain_task, self._invents = self.task, invents

    def dress(self, seed: int) -> None:
        """Draw the props that the next engine starts with."""
        rng = np.random.default_rng(seed)
        task = draw_task(self._plain_task, rng)
        self.task = reinvented(task, rng) if self._invents else task
        self._editor_numbers = editor_numbers(self.task)
        self._wad = textured_task_wad(self.task, draw_textures(rng))

    def configure(self, game: vzd.DoomGame, folder: Path) -> None:
        self._loader = MapLoader(game, folder, self._wad)

    def _goal(self, view: np.ndarray, mask: np.ndarray) -> Goal | None:
        """A prop of another shape can hide the target. That scene then has no goal."""
        return super()._goal(view, mask) if mask.any() else None

    def _scene(self, seed: int) -> Scene:
        scene, rng = super()._scene(seed), np.random.default_rng(seed)
        if self.task.barrier is None:
            return scene
        heading = scene.start.heading_degrees
        x, y = polar(heading, rng.uniform(0, _MAX_HEAD_START_UNITS), scene.start[:2])
        scene = replace(
            scene,
            start=scene.start._replace(x=x, y=y),
            hidden_start=scene.hidden_start._replace(x=x, y=y),
        )
        return replace(scene, barriers=self._barriers(scene, rng))

    def _barriers(self, scene: Scene, rng: np.random.Generator) -> tuple[Rect, ...]:
        """Return obstacles on the way to the sites, of any direction, and often close together."""
        start = np.array(scene.start[:2])
        kept_clear = [
            *(Rect.around(c.x, c.y, 48) for c in (scene.start, *scene.cameras.values())),
            *(Rect.around(s.x, s.y, self.task.site_half_width + 8) for s in scene.sites),
            *(Rect.around(each.x, each.y, each.kind.radius) for each in scene.landmarks),
        ]
        barriers: list[Rect] = []
        for site in scene.sites:
            for _ in range(_BARRIER_ATTEMPTS):
                middle = start + rng.uniform(0.15, 0.55) * ((site.x, site.y) - start)
                x, y = (middle + rng.uniform(-30, 30, 2)).round().tolist()
                halves = int(rng.integers(45, 95)), int(rng.integers(11, 22))
                barrier = Rect.around(x, y, *(halves if rng.random() < 0.8 else halves[::-1]))
                if all(barrier.gap_to(other) > 0 for other in kept_clear) and all(
                    _is_clearly_shut_or_open(barrier.gap_to(other)) for other in barriers
                ):
                    barriers.append(barrier)
                    break
        return tuple(barriers)

    def load(self, game: vzd.DoomGame, scene: Scene, player: Camera, seed: int) -> vzd.GameState:
        is_agent = player in (scene.start, scene.hidden_start, scene.cameras["first"])
        rng = np.random.default_rng([seed, int(player.heading_degrees)])
        if is_agent or self.task.paddock_half_width or rng.random() < 0.25:
            return super().load(game, scene, player, seed)
        # The engine has no camera but the player's, so the player is stood on an unseen plinth.
        lift = int(rng.integers(8, _MAX_CAMERA_LIFT_UNITS))
        plinth = Plot(Rect.around(player.x, player.y, 18).outline(), self.task.biome.floor, lift)
        first, *others = scene.sites
        sites = (replace(first, plots=(*first.plots, plinth)), *others)
        return super().load(game, replace(scene, sites=sites), player, seed)


def _is_clearly_shut_or_open(gap_units: float) -> bool:
    """The teacher dithers in a gap that the player only just fits."""
    return 2 < gap_units < 28 or gap_units > 76
