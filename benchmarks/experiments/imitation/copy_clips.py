"""Films S-BC beside the demonstrations that it copies."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ImageColor

from benchmarks.core.clips import ClipRecorder, caption, panel_of, side_by_side
from benchmarks.experiments.imitation.notes import TRIGGER_COLOURS
from envwrappers.base import Observation
from envwrappers.demos import find_demos
from policies import SBCPolicy

ABOUT_CLIPS = (
    "S-BC is on the left. On the right is the frame whose action it is copying. A red bar marks "
    "a follow that began with a divergence, a blue one with the time limit, and a purple one "
    "with the end of a demonstration."
)
_NAME_CHARACTERS = 26
_BAR_ROWS = slice(18, 21)


class CopyRecorder(ClipRecorder):
    """Keeps the agent's views, and reads each copied video once, when the episode is over."""

    def __init__(self, demos_folder: Path, policy: SBCPolicy) -> None:
        super().__init__()
        self._demos_folder = demos_folder
        self._policy = policy

    def _draw(self, obs: Observation, inference: Any | None) -> np.ndarray:
        return panel_of(obs["pov"])

    def _finished_frames(self) -> list[np.ndarray]:
        trace = self._policy.trace
        # The episode's last view has no action, so the frame copied before it stays.
        numbers = [min(n * self._steps_per_frame, len(trace) - 1) for n in range(len(self._frames))]
        copied = self._read_panels([(trace[n].demo, trace[n].frame) for n in numbers])
        frames = []
        for number, view in zip(numbers, self._frames, strict=True):
            step, left = trace[number], view.copy()
            trigger = next(x.trigger for x in reversed(trace[: number + 1]) if x.trigger)
            right = copied.get((step.demo, step.frame), np.zeros_like(view)).copy()
            caption(left, f"S-BC   step {number}   distance {step.distance:.3f}")
            caption(right, f"{step.demo[-_NAME_CHARACTERS:]}   frame {step.frame}")
            right[_BAR_ROWS] = ImageColor.getrgb(TRIGGER_COLOURS[trigger])
            frames.append(side_by_side(left, right))
        return frames

    def _read_panels(self, wanted: list[tuple[str, int]]) -> dict[tuple[str, int], np.ndarray]:
        by_demo: dict[str, set[int]] = defaultdict(set)
        for name, frame in wanted:
            by_demo[name].add(frame)
        panels = {}
        for demo in find_demos(self._demos_folder, on_problem=lambda problem: None):
            if frames := by_demo.get(demo.name):
                with contextlib.closing(demo.frames()) as video:
                    for number, image in zip(range(max(frames) + 1), video, strict=False):
                        if number in frames:
                            panels[demo.name, number] = panel_of(image)
        return panels
