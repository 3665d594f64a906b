"""The goals that the page has queued, which ``envwrappers.Plan`` plays in turn."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import cv2

from crossview.ui import pictures
from crossview.ui.marking import GoalView
from crossview.ui.messages import MAX_QUEUED_GOALS
from envwrappers import CrossViewEnv, Goal, GoalOutcome, Plan, Subgoal
from envwrappers.base import Observation

_THUMBNAIL_SIZE = (192, 108)

#: Marks what words describe on a view, or raises ``GoalNotFound``.
FindWords = Callable[[GoalView, str], GoalView]


@dataclass(eq=False)
class QueuedGoal:
    """An object that was marked, or words to look for when their turn comes.

    Attributes:
        view: the marked one; for words, where they were last found.
    """

    interaction: str
    view: GoalView | None = None
    words: str = ""

    @functools.cached_property
    def thumbnail(self) -> bytes | None:
        if self.words or self.view is None:
            return None
        marked = pictures.with_mask(self.view.view, self.view.mask)
        return pictures.to_jpeg(cv2.resize(marked, _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA))


@dataclass
class QueuePlanner:
    """Hands one episode the goals of a queue, which may grow meanwhile.

    Attributes:
        given: those whose turn has come.
    """

    goals: list[QueuedGoal]
    adapter: CrossViewEnv
    find_words: FindWords
    given: list[QueuedGoal] = field(default_factory=list)

    def next_goal(self, obs: Observation, outcomes: Sequence[GoalOutcome]) -> Subgoal | None:
        if len(outcomes) >= len(self.goals):
            return None
        self.given.append(queued := self.goals[len(outcomes)])
        if queued.words:
            return Subgoal(functools.partial(self._found, queued))
        assert queued.view is not None
        goal = _goal_of(queued)
        # The view comes first, since a place's number holds for one episode only.
        return Subgoal(goal, target=self.adapter.marked_object(goal) or queued.view.object_meant())

    def _found(self, queued: QueuedGoal, obs: Observation) -> Goal:
        frame = GoalView("frame", obs["pov"], self.adapter.object_map())
        queued.view = self.find_words(frame, queued.words)
        return _goal_of(queued)


class GoalQueue:
    """It outlasts an episode, so that a plan can be played again, or by another policy."""

    def __init__(self) -> None:
        self.goals: list[QueuedGoal] = []

    def add(self, goal: QueuedGoal) -> None:
        if len(self.goals) >= MAX_QUEUED_GOALS:
            raise ValueError(f"A plan holds {MAX_QUEUED_GOALS} goals at most.")
        self.goals.append(goal)

    def remove(self, index: int, begun: int) -> None:
        """Remove a goal, unless it is among the first so many."""
        if not begun <= index < len(self.goals):
            raise ValueError("That goal is no longer waiting. Clear ends the whole plan.")
        del self.goals[index]

    def leave_scene(self) -> None:
        """Words hold in any scene, and a marked object only in its own."""
        if not all(goal.words for goal in self.goals):
            self.goals.clear()

    def pictures(self) -> dict[str, bytes]:
        return {f"plan{n}": x.thumbnail for n, x in enumerate(self.goals) if x.thumbnail}

    def describe(self, plan: Plan | None, given: Sequence[QueuedGoal]) -> list[dict[str, Any]]:
        """Say how far a plan under way, or one that has ended, got with each goal."""
        states: dict[QueuedGoal, str] = {}
        if plan:
            results = [_result(outcome) for outcome in plan.outcomes]
            if plan.is_playing:
                results.append("searching" if plan.is_searching else "in force")
            states = dict(zip(given, results, strict=False))
        return [
            {"interaction": x.interaction, "words": x.words, "state": states.get(x, "waiting")}
            for x in self.goals
        ]


def _goal_of(queued: QueuedGoal) -> Goal:
    assert queued.view is not None and queued.view.mask is not None
    return Goal(queued.view.view, queued.view.mask, queued.interaction)


def _result(outcome: GoalOutcome) -> str:
    return "won" if outcome.success else "lost" if outcome.failure else "not judged"
