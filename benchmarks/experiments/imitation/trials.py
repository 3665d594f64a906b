"""Who plays what."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace

from benchmarks.evaluator import Trial
from benchmarks.experiments.imitation.agents import Control, Learner
from benchmarks.experiments.imitation.arenas import Arena
from benchmarks.experiments.imitation.copy_clips import CopyRecorder
from benchmarks.experiments.imitation.encoders import EncoderFacts
from benchmarks.experiments.imitation.notes import take_notes
from benchmarks.experiments.imitation.protocols import SWAP_TASKS
from benchmarks.experiments.imitation.results import swapped_label
from benchmarks.experiments.imitation.settings import CONTROLS, Settings
from envwrappers.runtime.identity import identity_of


def plan_trials(
    settings: Settings, learners: Sequence[Learner], encoder: EncoderFacts | None
) -> list[Trial]:
    """Return the trials of agents that are ready. All play the same seeds."""
    controls = [Control(settings, x, encoder) for x in settings.methods if x in CONTROLS]
    searchers = [x for x in learners if x.method == "sbc" and x.count == settings.counts[-1]]
    trials = []
    for task in settings.tasks:
        arena = Arena(settings, task)
        make_trial = functools.partial(_trial, arena, arena.identity())
        trials += [replace(make_trial(x), clip=x in searchers) for x in learners if x.task == task]
        trials += map(make_trial, controls)
        if settings.swaps_folders and task in SWAP_TASKS:
            trials += [
                replace(make_trial(x), condition=swapped_label(x.label, x.task))
                for x in searchers
                if x.task in SWAP_TASKS and x.task != task
            ]
    return trials


def _trial(arena: Arena, arena_identity: str, agent: Learner | Control) -> Trial:
    identity = identity_of(arena_identity, agent.identity())
    trial = Trial(
        agent.label, arena.task, arena, agent.load, arena.settings.seeds, identity=identity
    )
    if isinstance(agent, Learner) and agent.method == "sbc":
        make_recorder = functools.partial(CopyRecorder, agent.demos_folder)
        return replace(trial, make_recorder=make_recorder, take_notes=take_notes)
    return trial
