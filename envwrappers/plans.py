"""Chains goals: open that door, hunt that monster, fetch that key."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, SupportsFloat, runtime_checkable

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs

from envwrappers.actions import STEPS_PER_SECOND, Action
from envwrappers.base import Info, Observation, goal_observation
from envwrappers.current_mask import CurrentMask
from envwrappers.goals import Goal, Interaction
from envwrappers.renewal import GoalNotFound, RenewGoal, adapter_under, require_count

#: For a goal that the engine cannot time: one that it cannot judge, or that is not yet found.
DEFAULT_STEPS_PER_GOAL = 10 * STEPS_PER_SECOND
STEPS_BETWEEN_SEARCHES = STEPS_PER_SECOND

#: Makes a goal when its turn comes, or raises ``GoalNotFound``.
LateGoal = Callable[[Observation], Goal]


@dataclass(frozen=True)
class Subgoal:
    """One goal of a plan.

    Attributes:
        name: what its outcome is called.
        target: the object's number in ``object_map``, for a view that the judge does not know.
    """

    goal: Goal | LateGoal
    name: str = ""
    target: int | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.goal, Goal) or callable(self.goal)):
            raise ValueError(
                "A plan's goal is a Goal, or a function from an observation to one, not "
                f"{type(self.goal).__name__}. GoalPrompter makes one from words or a click."
            )


class GoalOutcome(NamedTuple):
    """How one goal ended. ``success`` is ``None`` if it only used up its steps, unjudged."""

    name: str
    success: bool | None
    failure: str | None
    steps: int


@runtime_checkable
class Planner(Protocol):
    """Supplies a plan's goals one at a time."""

    def next_goal(
        self, obs: Observation, outcomes: Sequence[GoalOutcome]
    ) -> Subgoal | Goal | LateGoal | None:
        """Return the goal that follows those of this episode, or ``None`` to end the plan."""


class Plan(gym.Wrapper[Observation, Action, Observation, Action], RecordConstructorArgs):
    """Sets each goal once the one before is done. The episode is won when all are.

    The engine's judge decides a goal where it can, and otherwise ``done`` does. Without either,
    the goal lasts for its steps, and the plan can no longer be called a success. ``info`` gains
    ``goal_index``, from 0, and ``goals_won``. Each goal that is won gives a reward of 1, except
    in a game with an aim of its own, which keeps its reward and its end.

    A function that raises ``GoalNotFound`` is tried again every second. Meanwhile no goal is
    shown, and ``info["goal_problem"]`` says why.

    Args:
        goals: ``Goal``s, functions of the observation and ``Subgoal``s, or else a ``Planner``.
        done: takes a step's observation and ``info``, and says whether the goal is won.
        steps_per_goal: by default each judged goal has what the task would give it alone, and
            any other has 200. A ``step_limit`` given to the environment is for the whole plan.
        keep_going: go on after a lost goal, so that a planner can try another way.
        max_goals: a longer list is refused, and a planner that wants more loses the episode.

    Attributes:
        outcomes: of this episode's goals that have ended.
        subgoal: the one whose turn it is, or was last.
        is_playing: the plan has begun and not ended.
        is_searching: that goal's object has not been found yet.
        is_judged: the engine's judge follows that goal, or a user's ``Task`` does.
        target: that object's number, if the engine's judge follows it.
    """

    def __init__(
        self,
        env: gym.Env[Observation, Action],
        goals: Iterable[Subgoal | Goal | LateGoal] | Planner,
        *,
        done: Callable[[Observation, Info], bool] | None = None,
        steps_per_goal: int | None = None,
        keep_going: bool = False,
        max_goals: int = 100,
    ) -> None:
        require_count(steps_per_goal=steps_per_goal, max_goals=max_goals)
        if not isinstance(goals, Planner):
            goals = _Listed(goals, max_goals)
        if not (done is None or callable(done)):
            raise ValueError(f"done is a function of an observation and an info, not {done!r}.")
        RecordConstructorArgs.__init__(
            self,
            goals=goals,
            done=done,
            steps_per_goal=steps_per_goal,
            keep_going=keep_going,
            max_goals=max_goals,
            _disable_deepcopy=True,  # Gymnasium would copy the networks behind the goals.
        )
        super().__init__(env)
        self._adapter = adapter_under(self)
        _require_no_goal_readers(env)
        self._planner, self._done, self._steps_per_goal = goals, done, steps_per_goal
        self._keep_going, self._max_goals = keep_going, max_goals
        self.outcomes: list[GoalOutcome] = []
        self.subgoal: Subgoal | None = None
        self.is_searching = self.is_judged = False
        self.target: int | None = None
        self.is_playing = False
        self._turn_began = self._goal_began = 0
        self._problem = ""

    @property
    def step_limit(self) -> int | None:
        """The step by which the present goal, or else the whole plan, must be won."""
        adapter, steps = self._adapter, self._steps_per_goal
        if steps is None and self.is_judged:
            own = adapter.goal_deadline(self._goal_began)
        else:
            own = self._goal_began + (steps or DEFAULT_STEPS_PER_GOAL)
        return min((x for x in (own, adapter.asked_step_limit) if x is not None), default=None)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, Info]:
        self.is_playing = False
        if options and "goal" in options:
            raise ValueError("A plan sets the goals, so put this one in its list.")
        return self.begin(*self.env.reset(seed=seed, options=options))

    def begin(self, obs: Observation, info: Info) -> tuple[Observation, Info]:
        """Start the plan in an episode that is under way, given its latest frame."""
        self.outcomes, self.subgoal, self.target, self.is_searching = [], None, None, False
        self.is_judged = False
        self._adapter.outlasts_goals = self.is_playing = True
        self._turn_began = self._goal_began = self._adapter.steps
        if (first := self._planner.next_goal(obs, ())) is None:
            self._adapter.show_goal(None)
        else:
            self._take_up(first, obs)
        return self._reported(obs, info, failure=None)

    def step(self, action: Action) -> tuple[Observation, SupportsFloat, bool, bool, Info]:
        if not self.is_playing:
            raise gym.error.ResetNeeded("No plan is running. Call reset() first.")
        obs, reward, terminated, truncated, info = self.env.step(action)
        self.is_playing = False  # Stays so if a planner or a callback fails.
        game_over = terminated or truncated
        won, failure, is_last = False, None, self.subgoal is None
        if self.subgoal and (verdict := self._verdict(obs, info, terminated, truncated)):
            steps = self._adapter.steps - self._turn_began
            self.outcomes.append(GoalOutcome(self.subgoal.name, *verdict, steps))
            won, failure = bool(verdict[0]), verdict[1]
            gives_up = failure and (game_over or not self._keep_going)
            following = None if gives_up else self._planner.next_goal(obs, tuple(self.outcomes))
            is_last = following is None or game_over or len(self.outcomes) >= self._max_goals
            if following is not None and is_last:
                failure = _cause_of_end(info, terminated) if game_over else "too_many_goals"
            elif following is not None:
                failure = None
                self._take_up(following, obs)
        elif self.is_searching and self._steps_of_goal % STEPS_BETWEEN_SEARCHES == 0:
            self._put_in_force(obs)
        self.is_playing = not is_last
        if is_last:
            truncated = failure == "timeout" or (truncated and not (won or failure))
            terminated = not truncated
            failure = failure or next((x.failure for x in self.outcomes if x.failure), None)
        obs, info = self._reported(obs, info, failure)
        reward = float(won) if self._adapter.judges_goals else reward
        return obs, reward, terminated, truncated, info

    @property
    def _steps_of_goal(self) -> int:
        return self._adapter.steps - self._goal_began

    @property
    def _can_be_won(self) -> bool:
        return self.is_judged or self._done is not None

    def _verdict(
        self, obs: Observation, info: Info, terminated: bool, truncated: bool
    ) -> tuple[bool | None, str | None] | None:
        """Return the goal's success and failure, or ``None`` while it goes on."""
        if self.is_judged:
            if info["success"] or info["failure"]:
                return bool(info["success"]), info["failure"]
        elif self._done and not self.is_searching and self._done(obs, info | self._progress()):
            return True, None
        limit = self.step_limit
        if not (terminated or truncated or (limit is not None and self._adapter.steps >= limit)):
            return None
        if self.is_searching and not terminated:
            return False, "goal_not_found"
        if self._can_be_won or self.is_searching or info["failure"] == "death":
            return False, _cause_of_end(info, terminated)
        return None, None

    def _take_up(self, given: Subgoal | Goal | LateGoal, obs: Observation) -> None:
        self.subgoal = _as_subgoal(given)
        self._turn_began = self._goal_began = self._adapter.steps
        self.target, self.is_judged, self.is_searching = None, False, True
        self._adapter.show_goal(None)
        self._put_in_force(obs)

    def _put_in_force(self, obs: Observation) -> None:
        assert self.subgoal is not None
        adapter, goal, target = self._adapter, self.subgoal.goal, self.subgoal.target
        try:
            goal = goal if isinstance(goal, Goal) else goal(obs)
        except GoalNotFound as problem:
            self._problem = str(problem)
            return
        if not isinstance(goal, Goal):
            raise ValueError(
                f"The function for the goal at index {len(self.outcomes)} returned "
                f"{type(goal).__name__}. Return a Goal, or raise GoalNotFound."
            )
        has_object = adapter.judges_goals and goal.interaction is not Interaction.NONE
        if has_object and target is None:
            target = adapter.marked_object(goal)
        adapter.set_goal(goal, target)
        is_known = target is not None or not adapter.numbers_targets
        self.is_judged = has_object and is_known and adapter.judges
        self.target = target if self.is_judged else None
        self.is_searching, self._goal_began = False, adapter.steps

    def _progress(self) -> Info:
        index = len(self.outcomes)
        return {"goal_index": index, "goals_won": sum(x.success is True for x in self.outcomes)}

    def _reported(
        self, obs: Observation, info: Info, failure: str | None
    ) -> tuple[Observation, Info]:
        verdicts = [outcome.success for outcome in self.outcomes]
        success: bool | None
        if failure or False in verdicts:
            success = False
        elif None in verdicts or self.subgoal is None:
            success = None
        elif self.is_playing:
            success = False if self._can_be_won or self.is_searching else None
        else:
            success = True
        info = info | self._progress() | {"success": success, "failure": failure}
        if not self.is_playing:
            info["goal_index"] = max(len(verdicts) - 1, 0)
        if self.is_searching:
            info["goal_problem"] = self._problem
        is_stale = self.target is None or not self._steps_of_goal
        is_the_only_goal_known = self.is_judged and not self._adapter.numbers_targets
        if "target_mask" in info and is_stale and not is_the_only_goal_known:
            info["target_mask"] = self._target_mask(info["target_mask"])
        return obs | goal_observation(self._adapter.goal), info

    def _target_mask(self, stale: np.ndarray) -> np.ndarray:
        """The engine's mask in this step is still of the goal before."""
        objects = None if self.target is None else self._adapter.object_map()
        return np.zeros_like(stale) if objects is None else (objects == self.target).view(np.uint8)


class _Listed:
    def __init__(self, goals: Iterable[Subgoal | Goal | LateGoal], max_goals: int) -> None:
        if not isinstance(goals, Iterable) or isinstance(goals, str):
            raise ValueError(f"A plan takes a list of goals or a planner, not {goals!r:.60}.")
        self.subgoals = [*map(_as_subgoal, itertools.islice(goals, max_goals + 1))]
        if len(self.subgoals) > max_goals:
            raise ValueError(f"The plan has more goals than max_goals, which is {max_goals}.")
        if not self.subgoals:
            raise ValueError("A plan needs at least one goal.")

    def next_goal(self, obs: Observation, outcomes: Sequence[GoalOutcome]) -> Subgoal | None:
        return self.subgoals[len(outcomes)] if len(outcomes) < len(self.subgoals) else None


def _as_subgoal(given: Subgoal | Goal | LateGoal) -> Subgoal:
    return given if isinstance(given, Subgoal) else Subgoal(given)


def _cause_of_end(info: Info, terminated: bool) -> str:
    return "death" if info["failure"] == "death" else "ended" if terminated else "timeout"


def _require_no_goal_readers(env: gym.Env[Any, Any]) -> None:
    """Under a plan, these would get the wrong goal, and never see the episode end."""
    from envwrappers.demos import RecordDemos  # Its video libraries are slow to import.

    while isinstance(env, gym.Wrapper):
        if isinstance(env, RenewGoal | Plan):
            raise ValueError(f"Plan and the {type(env).__name__} inside it would both set goals.")
        if isinstance(env, RecordDemos | CurrentMask):
            name = type(env).__name__
            raise ValueError(f"{name} needs the plan's goals, so write {name}(Plan(env, goals)).")
        env = env.env
