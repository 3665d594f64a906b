"""Blind pairs: two agents' recordings of the same task and seed."""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from crossview.ui.votes import Answer, Vote, agent_key, person_key
from envwrappers import EngineUnavailable
from envwrappers.demos import Demo
from envwrappers.demos.recorder import default_options
from envwrappers.registry import find_engine
from envwrappers.runtime.identity import identity_of
from envwrappers.tasks import MACHINE_OPTIONS

Metadata = Mapping[str, Any]

_OPTIONS_THAT_LEAVE_THE_SCENE = ("target_mask", "instance_masks", "step_limit", "render_mode")
_USUAL_RESET_OPTIONS = {"decoy": False, "landmarks": True}


@dataclass(frozen=True, eq=False)
class Pair:
    """Two recordings."""

    demos: tuple[Demo, Demo]

    @functools.cached_property
    def name(self) -> str:
        """Follows the recordings' content through any move, and tells nothing of the agents."""
        sides = sorted((agent_key(agent_of(demo)), demo.fingerprint) for demo in self.demos)
        return identity_of(scene_of(self.demos[0].metadata), sides)

    def sides_for(self, judge: str) -> tuple[Demo, Demo]:
        """Return (left, right): shuffled, but the same whenever this judge comes back."""
        first, second = self.demos
        swapped = int(identity_of("sides", person_key(judge), self.name), 16) % 2
        return (second, first) if swapped else (first, second)

    def vote(self, judge: str, better: Answer, human: Answer) -> Vote:
        left, right = self.sides_for(judge)
        return Vote(
            judge=judge,
            pair=self.name,
            engine=left.metadata["engine"],
            task=str(left.metadata.get("task") or ""),
            seed=left.metadata["seed"],
            left=agent_of(left),
            right=agent_of(right),
            better=better,
            human=human,
        )


def find_pairs(demos: Iterable[Demo]) -> list[Pair]:
    """Pair every two agents on each scene, by their first recordings that are a fair match."""
    scenes: dict[str, dict[str, list[Demo]]] = defaultdict(lambda: defaultdict(list))
    for demo in sorted(filter(can_be_judged, demos), key=lambda x: (_was_cut(x), x.name)):
        scenes[scene_of(demo.metadata)][agent_key(agent_of(demo))].append(demo)
    pairs: list[Pair] = []
    for agents in scenes.values():
        for one, other in itertools.combinations(sorted(agents), 2):
            matches = filter(_is_fair, itertools.product(agents[one], agents[other]))
            pairs += map(Pair, itertools.islice(matches, 1))
    return pairs


def can_be_judged(demo: Demo) -> bool:
    """Say whether it names its agent and scene, and was played to the end."""
    facts = demo.metadata
    is_named = facts.get("agent") and facts.get("engine") and facts.get("seed") is not None
    return bool(is_named and facts.get("complete"))


def unjudged(pairs: Iterable[Pair], votes: Iterable[Vote], judge: str) -> list[Pair]:
    """Return what a judge has yet to see, in an order of that judge's own."""
    judge = person_key(judge)
    seen = {vote.pair for vote in votes if person_key(vote.judge) == judge}
    left_over = (pair for pair in pairs if seen.isdisjoint((pair.name, _version_1_name(pair))))
    return sorted(left_over, key=lambda pair: identity_of("order", judge, pair.name))


def agent_of(demo: Demo) -> str:
    """Name a recording's agent. Other options or other weights make it another agent."""
    return agent_named(demo.metadata)


def agent_named(facts: Metadata) -> str:
    words = [str(facts["agent"])]
    if isinstance(options := facts.get("agent_options"), dict):
        words += [f"{name}={value}" for name, value in sorted(options.items())]
    if facts.get("checkpoint_sha256"):  # A shipped name too may come to mean other weights.
        words.append(f"@{str(facts['checkpoint_sha256'])[:6]}")
    return " ".join(words)


def scene_of(facts: Metadata) -> str:
    """Name what was played. An option at its default is the same as none."""
    defaults = _default_options(facts["engine"]) | _USUAL_RESET_OPTIONS
    options = _options(facts, "engine_options") | _options(facts, "reset_options")
    shaping = {
        name: value
        for name, value in options.items()
        if name not in (*_OPTIONS_THAT_LEAVE_THE_SCENE, *MACHINE_OPTIONS)
        and value != defaults.get(name)
    }
    level = facts.get("level_sha256")  # A level's file may have been edited in between.
    return identity_of(facts["engine"], facts.get("task"), facts["seed"], shaping, level)


def step_limit_of(facts: Metadata) -> object:
    """Return the limit that was set in place of the task's own, if any."""
    return _options(facts, "engine_options").get("step_limit")


def _was_cut(demo: Demo) -> bool:
    return step_limit_of(demo.metadata) is not None and not demo.metadata.get("terminated")


def _is_fair(demos: tuple[Demo, Demo]) -> bool:
    one, other = (step_limit_of(demo.metadata) for demo in demos)
    return one == other or not any(map(_was_cut, demos))


def _options(facts: Metadata, kind: str) -> dict[str, Any]:
    return options if isinstance(options := facts.get(kind), dict) else {}


@functools.cache
def _default_options(engine: str) -> dict[str, Any]:
    try:
        return default_options(find_engine(engine).load())
    except (ValueError, ImportError, EngineUnavailable):  # It was recorded on another machine.
        return {}


def _version_1_name(pair: Pair) -> str | None:
    """Return the pair's name in votes of version 1, unless a recording is newer than those."""
    if any("checksums" in demo.metadata for demo in pair.demos):
        return None
    facts = pair.demos[0].metadata
    options = _options(facts, "engine_options")
    options = {k: v for k, v in options.items() if k not in _OPTIONS_THAT_LEAVE_THE_SCENE}
    played = facts["engine"], facts.get("task"), facts["seed"]
    scene = identity_of(*played, options, _options(facts, "reset_options"))
    return identity_of(scene, *sorted(map(agent_of, pair.demos)))
