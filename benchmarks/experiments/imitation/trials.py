"""Who plays what, and what is noted and filmed of S-BC's episodes."""

from __future__ import annotations

import contextlib
import functools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import ImageColor

from benchmarks.core.clips import ClipRecorder, caption, panel_of, side_by_side
from benchmarks.core.episode import Episode
from benchmarks.core.evaluator import Event, Trial
from benchmarks.core.players import TEACHER
from benchmarks.experiments.imitation.agents import Control, EncoderFacts, Learner
from benchmarks.experiments.imitation.demonstrations import make_teacher
from benchmarks.experiments.imitation.envs import TaskEnvs
from benchmarks.experiments.imitation.replay import REPLAY, BlindReplay, first_demo
from benchmarks.experiments.imitation.results import swapped_label
from benchmarks.experiments.imitation.settings import CONTROLS, SWAP_TASKS, Settings
from envwrappers.base import Observation
from envwrappers.demos import find_demos
from envwrappers.runtime.identity import identity_of
from policies import SBCPolicy

#: The paper's colours for its two kinds of search (Figure 2), and greys for the others.
TRIGGER_COLOURS = {
    "divergence": "#d62728",
    "time": "#1f6fd0",
    "end": "#8a5cb8",
    "start": "#666666",
    "warmup": "#aaaaaa",
}

ABOUT_CLIPS = (
    "S-BC is on the left. On the right is the frame whose action it is copying. A red bar marks "
    "a follow that began with a divergence, a blue one with the time limit, and a purple one "
    "with the end of a demonstration."
)
_NAME_CHARACTERS = 26
_BAR_ROWS = slice(18, 21)


def plan_trials(
    settings: Settings, learners: Sequence[Learner], encoder: EncoderFacts | None
) -> list[Trial]:
    """Return the trials of agents that are ready. A set's agents play its share of the seeds."""
    controls = [
        Control(settings, x, encoder and encoder.behind(x))
        for x in settings.methods
        if x in CONTROLS
    ]
    searchers = [x for x in learners if x.method == "sbc" and x.count == settings.counts[-1]]
    trials = []
    for task in settings.tasks:
        envs = TaskEnvs(settings, task)
        make_trial = functools.partial(_trial, envs, envs.identity())
        trials += [
            replace(make_trial(x), clip=x in searchers and not x.demo_set)
            for x in learners
            if x.task == task
        ]
        trials += map(make_trial, controls)
        if settings.has_curves:
            identity = identity_of(envs.identity(), TEACHER)
            trials.append(
                Trial(TEACHER, task, envs, make_teacher, settings.seeds, identity=identity)
            )
            folders = {x.demo_set: x.demos_folder for x in learners if x.task == task}
            trials += [_replay_trial(envs, *each) for each in folders.items()]
        if settings.swaps_folders and task in SWAP_TASKS:
            trials += [
                replace(make_trial(x), condition=swapped_label(x.label, x.task))
                for x in searchers
                if x.task in SWAP_TASKS and x.task != task
            ]
    return trials


def _trial(envs: TaskEnvs, envs_identity: str, agent: Learner | Control) -> Trial:
    identity = identity_of(envs_identity, agent.identity())
    settings = envs.settings
    seeds = settings.seeds_of(agent.demo_set) if isinstance(agent, Learner) else settings.seeds
    trial = Trial(agent.label, envs.task, envs, agent.load, seeds, identity=identity)
    if isinstance(agent, Learner) and agent.method == "sbc":
        make_recorder = functools.partial(CopyRecorder, agent.demos_folder)
        return replace(trial, make_recorder=make_recorder, take_notes=take_notes)
    return trial


def _replay_trial(envs: TaskEnvs, demo_set: int, folder: Path) -> Trial:
    demo, seeds = first_demo(folder), envs.settings.seeds_of(demo_set)
    identity = identity_of(envs.identity(), REPLAY, demo.fingerprint)
    make_agent = functools.partial(BlindReplay, demo)
    return Trial(REPLAY, envs.task, envs, make_agent, seeds, identity=identity)


class Search(NamedTuple):
    """A search, with the row of the index that it found and the distance to it."""

    step: int
    trigger: str
    row: int
    distance: float


def take_notes(policy: SBCPolicy, events: Sequence[Event]) -> dict[str, Any]:
    trace = policy.trace
    followed = (x.distance if x.followed_distance is None else x.followed_distance for x in trace)
    return {
        "distances": [_rounded(distance) for distance in followed],
        "thresholds": [_rounded(step.threshold) for step in trace],
        "searches": [
            [number, step.trigger, int(step.row), _rounded(step.distance)]
            for number, step in enumerate(trace)
            if step.trigger
        ],
        "collected": [event["object"] for event in events if event.get("event") == "collected"],
    }


def searches_of(episode: Episode) -> list[Search]:
    return [Search(*search) for search in episode.notes.get("searches", ())]


def _rounded(distance: float) -> float:
    return float(f"{distance:.4g}")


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
