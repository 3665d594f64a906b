"""Blind pairs: two agents' recordings of the same task and seed."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from benchmarks.journal import identity_of
from benchmarks.votes import Answer, Vote
from envwrappers.demos import Demo

_OPTIONS_THAT_LEAVE_THE_SCENE = ("target_mask", "instance_masks", "step_limit", "render_mode")


@dataclass(frozen=True)
class Pair:
    """Two recordings. ``name`` tells nothing of the agents, and survives a move of the folders."""

    name: str
    demos: tuple[Demo, Demo]

    def sides_for(self, judge: str) -> tuple[Demo, Demo]:
        """Return (left, right): shuffled, but the same whenever this judge comes back."""
        first, second = self.demos
        swapped = int(identity_of("sides", judge, self.name), 16) % 2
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
    """Pair every two agents on each scene. An agent's first complete recording stands for it."""
    scenes: dict[str, dict[str, Demo]] = defaultdict(dict)
    for demo in sorted(demos, key=lambda demo: (not demo.metadata.get("complete"), demo.name)):
        facts = demo.metadata
        if facts.get("agent") and facts.get("engine") and facts.get("seed") is not None:
            scenes[_scene_of(demo)].setdefault(agent_of(demo), demo)
    return [
        Pair(identity_of(scene, one, other), (agents[one], agents[other]))
        for scene, agents in scenes.items()
        for one, other in itertools.combinations(sorted(agents), 2)
    ]


def unjudged(pairs: Iterable[Pair], votes: Iterable[Vote], judge: str) -> list[Pair]:
    """Return what a judge has yet to see, in an order of that judge's own."""
    seen = {vote.pair for vote in votes if vote.judge == judge}
    left_over = (pair for pair in pairs if pair.name not in seen)
    return sorted(left_over, key=lambda pair: identity_of("order", judge, pair.name))


def agent_of(demo: Demo) -> str:
    """Name a recording's agent. Other options or other weights make it another agent."""
    facts = demo.metadata
    words = [str(facts["agent"])]
    if isinstance(options := facts.get("agent_options"), dict):
        words += [f"{name}={value}" for name, value in sorted(options.items())]
    if facts.get("checkpoint_sha256"):  # A shipped name too may come to mean other weights.
        words.append(f"@{str(facts['checkpoint_sha256'])[:6]}")
    return " ".join(words)


def _scene_of(demo: Demo) -> str:
    facts = demo.metadata
    options = facts.get("engine_options")
    if isinstance(options, dict):
        options = {k: v for k, v in options.items() if k not in _OPTIONS_THAT_LEAVE_THE_SCENE}
    reset_options = facts.get("reset_options") or {}
    return identity_of(
        facts["engine"], facts.get("task"), facts["seed"], options or {}, reset_options
    )
