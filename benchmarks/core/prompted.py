"""Gives a benchmark's episodes their goals from the tasks' text prompts, and counts the misses."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, SupportsFloat

import gymnasium as gym

from benchmarks.core.episode import Episode
from benchmarks.core.evaluator import Event
from benchmarks.core.sections import Section, Table
from envwrappers import Interaction, RenewGoal
from envwrappers.actions import Action
from envwrappers.base import Info, Observation
from policies.prompting import GoalPrompter, PromptSettings

_TALLY_EVENT = "goal_searches"
_COLUMNS = {"searches": "Searches", "found": "Found", "goalless": "Episodes with no goal"}


def with_prompted_goals(
    env: gym.Env[Any, Any], settings: PromptSettings, every: int
) -> gym.Env[Any, Any]:
    return _Tally(RenewGoal(env, _load_prompter(settings).from_task_prompt, every))


def with_goals_from_words(
    env: gym.Env[Any, Any],
    settings: PromptSettings,
    every: int,
    text: str,
    interaction: Interaction,
) -> gym.Env[Any, Any]:
    """The same, for an engine whose tasks have no words of their own."""
    from_text = _load_prompter(settings).from_text
    return _Tally(RenewGoal(env, lambda obs, _: from_text(obs["pov"], text, interaction), every))


def note_searches(agent: Any, events: Sequence[Event]) -> dict[str, int]:
    """A trial's ``take_notes``."""
    tally = next((event for event in events if event["event"] == _TALLY_EVENT), None)
    if tally is None:  # Its player takes no goal.
        return {}
    return {"searches": tally["searches"], "found": tally["found"], "goalless": not tally["found"]}


def search_section(episodes: Sequence[Episode]) -> Section:
    """Set the pointer's misses apart from the policy's."""
    totals: dict[str, dict[str, int]] = {}
    for episode in episodes:
        if episode.notes:
            row = totals.setdefault(episode.task, dict.fromkeys(_COLUMNS, 0))
            for name in _COLUMNS:
                row[name] += episode.notes[name]
    rows = [[task, *map(str, row.values())] for task, row in totals.items()]
    text = (
        "How often the pointer found something for the task's words. Whether it was the right "
        "object is not known. An episode with no goal is played and counted all the same."
    )
    table = Table(["Task", *_COLUMNS.values()], rows)
    return Section("goal_searches", "Goals from text", text, [table], data=totals)


@functools.lru_cache(maxsize=1)
def _load_prompter(settings: PromptSettings) -> GoalPrompter:
    prompter = GoalPrompter(settings)
    prompter.load_pointer()
    prompter.load_segmenter()
    return prompter


class _Tally(gym.Wrapper[Observation, Action, Observation, Action]):
    """Adds the episode's searches to its last events, since the evaluator skips a reset's."""

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, Info]:
        obs, info = self.env.reset(seed=seed, options=options)
        self._found = [info["goal_found"]]
        return obs, info

    def step(self, action: Action) -> tuple[Observation, SupportsFloat, bool, bool, Info]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        if "goal_found" in info:
            self._found.append(info["goal_found"])
        if terminated or truncated:
            tally = {"event": _TALLY_EVENT, "searches": len(self._found), "found": sum(self._found)}
            info = info | {"events": [*info.get("events", ()), tally]}
        return obs, reward, terminated, truncated, info
