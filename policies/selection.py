"""Chooses the demonstrations that an imitator learns from, and counts the rest."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args

from envwrappers import FIRST_EVALUATION_SEED
from envwrappers.demos import Demo, find_demos
from envwrappers.demos.problems import OnProblem, warn
from envwrappers.runtime.identity import file_digest

Reason = Literal["evaluation", "failed", "cut"]

_IN_WORDS = {
    "evaluation": "on evaluation seeds",
    "failed": "that failed",
    "cut": "cut short",
    "copy": "that duplicate another",
}


@dataclass(frozen=True)
class Selection:
    """A folder's demonstrations, sorted by name.

    Attributes:
        left_out: the reason for each of the others, by name.
        last_resort: what is against each of ``demos``, where the folder has nothing better.
    """

    demos: list[Demo]
    left_out: dict[str, Reason]
    last_resort: dict[str, Reason] = field(default_factory=dict)

    def without_last_resort(self) -> Selection:
        return Selection([], self.left_out | self.last_resort)

    def report(self, copies: Collection[str] = ()) -> None:
        """Count on stderr what is left out, with any copies that the learner found."""
        if reasons := [*self.left_out.values(), *["copy"] * len(copies)]:
            recordings = "1 recording" if len(reasons) == 1 else f"{len(reasons):,} recordings"
            print(f"Left out {recordings}: {_counted(reasons)}.", file=sys.stderr)
        if self.last_resort:
            counts = _counted(self.last_resort.values())
            print(f"No recording was won, so these are used: {counts}.", file=sys.stderr)


def select_demos(
    folder: str | Path, keep: Collection[Reason] = (), on_problem: OnProblem = warn
) -> Selection:
    """Leave out evaluation seeds, and episodes that a judge saw fail or not reach their end.

    Args:
        keep: the kinds to learn from all the same.
    """
    found = find_demos(folder, on_problem)
    told = _described_by(found)
    against = {x.name: why for x in found if (why := reason_against(told[x], keep))}
    if demos := [demo for demo in found if demo.name not in against]:
        return Selection(demos, against)
    if demos := [demo for demo in found if against[demo.name] != "evaluation"]:
        last_resort = {demo.name: against.pop(demo.name) for demo in demos}
        return Selection(demos, against, last_resort)
    raise ValueError(
        f"Every recording in {folder} is of an evaluation seed, {FIRST_EVALUATION_SEED:,} or more, "
        "so an agent would be scored on what it was shown. Record lower seeds, or give "
        "--keep evaluation (the setting keep)."
    )


def _described_by(demos: list[Demo]) -> dict[Demo, Demo]:
    """Return whose metadata holds for each: a copy of the pair alone has its original's."""
    told = {demo: demo for demo in demos}
    bare = [demo for demo in demos if not demo.metadata]
    if bare and any(map(reason_against, demos)):
        # If scenes share their actions, one that is fit to learn from comes last and wins.
        described = sorted((x for x in demos if x.metadata), key=lambda x: not reason_against(x))
        originals = {_actions_digest(demo): demo for demo in described}
        told |= {demo: originals.get(_actions_digest(demo), demo) for demo in bare}
    return told


def _actions_digest(demo: Demo) -> str:
    try:
        return file_digest(demo.actions_file)
    except OSError:  # Reading the steps will say why.
        return demo.name


def reason_against(demo: Demo, keep: Collection[str] = ()) -> Reason | None:
    if (demo.metadata.get("seed") or 0) >= FIRST_EVALUATION_SEED and "evaluation" not in keep:
        return "evaluation"
    if demo.success is not False:  # What nothing judged has not failed.
        return None
    reason: Reason = "failed" if demo.metadata.get("complete", True) else "cut"
    return None if reason in keep else reason


def checked_keep(keep: Collection[Reason]) -> tuple[Reason, ...]:
    """Return the kinds in one order, so that equal settings compare equal."""
    if isinstance(keep, str) or not set(keep) <= set(get_args(Reason)):
        raise ValueError(f"keep is a tuple of some of {get_args(Reason)}, not {keep!r}.")
    return tuple(reason for reason in get_args(Reason) if reason in keep)


def _counted(reasons: Iterable[str]) -> str:
    counts = Counter(reasons)
    return ", ".join(f"{counts[key]:,} {words}" for key, words in _IN_WORDS.items() if counts[key])
