"""Gives an agent goals: from which view, which object, and what to do to it."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from crossview.ui.episode import AgentEpisode, Episode, MarkedGoal
from crossview.ui.goal_queue import QueuedGoal
from crossview.ui.marking import GoalView
from crossview.ui.messages import Controls, Look, Mark
from envwrappers import CrossViewEnv, Goal, Interaction
from envwrappers.base import Info, Observation
from envwrappers.doom import DoomEnv
from envwrappers.doom.second_camera import SecondCamera
from policies.prompting import GoalPrompter

_FIRST_USE = "The first use loads the model, and may download it."


class Steering:
    """The goal panel's state. Whenever the agent moves, the panel shows the goal in force.

    Args:
        announce: tells the page what is taking time.
    """

    def __init__(self, prompter: GoalPrompter, announce: Callable[[str], None]) -> None:
        self._prompter = prompter
        self._announce = announce
        self._camera: SecondCamera | None = None
        self._camera_place: list[float] | None = None
        self._tasks_view: GoalView | None = None
        self._in_force: GoalView | None = None
        self.shown: GoalView | None = None

    @property
    def has_new_mask(self) -> bool:
        return self.shown is not None and self.shown.mask is not None and not self.shown.is_goal

    @property
    def next_interaction(self) -> str | None:
        """What Run would ask for: the task's with the task's mask, or else the one in force."""
        views = (self.shown, self._in_force)
        return next((view.interaction for view in views if view and view.interaction), None)

    @property
    def camera_can_move(self) -> bool:
        return self.shown is not None and self.shown.source == "camera" and not self.shown.is_goal

    def begin(self, episode: Episode) -> None:
        """Show a new episode's goal, or failing that its first frame."""
        if isinstance(episode, AgentEpisode) and episode.own_goal:
            self.show_goal_in_force()
            return
        self.close()
        goal = episode.tasks_goal if isinstance(episode, AgentEpisode) else episode.adapter.goal
        self._tasks_view = self._in_force = None
        if goal.interaction is not Interaction.NONE:
            objects, interaction = episode.adapter.goal_object_map(), goal.interaction.name.lower()
            self._tasks_view = GoalView(
                "task", goal.view, objects, mask=goal.mask, number=1, interaction=interaction
            )
            self.shown = self._in_force = replace(self._tasks_view, is_goal=True)
        elif isinstance(episode, AgentEpisode):
            self.shown = _frame_of(episode, None)

    def show_goal_in_force(self) -> None:
        self.shown = self._in_force or self.shown

    def follow_plan(self, episode: Episode) -> None:
        """Show the goal whose turn it is, or while it is not found, the frame that is searched."""
        if not (isinstance(episode, AgentEpisode) and episode.plan and episode.planner):
            return
        queued = episode.planner.given[episode.info["goal_index"]]
        if episode.plan.is_searching or queued.view is None:
            self.shown, self._in_force = _frame_of(episode, None), None
            return
        shown = self._in_force
        if not (
            shown and shown.mask is queued.view.mask and shown.interaction == queued.interaction
        ):
            shown = replace(queued.view, interaction=queued.interaction, is_goal=True, step=None)
        self.shown = self._in_force = shown

    def look(self, episode: AgentEpisode, order: Look) -> None:
        if order.source == "frame":
            self.shown = _frame_of(episode, order.step)
        elif order.source == "camera":
            self._open_camera(episode)
        elif self._tasks_view is None:
            raise ValueError("This task has no goal view of its own.")
        else:
            self.shown = self._tasks_view if episode.own_goal or episode.plan else self._in_force

    def show_upload(self, image: np.ndarray) -> None:
        self.shown = GoalView("upload", image)

    def move_camera(self, episode: Episode, order: Controls) -> None:
        if self._camera:
            action = {**dict.fromkeys(order.held, 1), "camera": order.turn}
            self._show_camera(episode, self._camera, *self._camera.move(action))

    def mark(self, episode: AgentEpisode, order: Mark) -> None:
        shown = self.shown
        assert shown is not None
        if order.step is not None and (shown.source, shown.step) != ("frame", order.step):
            self.shown = shown = _frame_of(episode, order.step)
        if (marked := shown.marked_by_engine(order)) is None:
            self._announce(f"SAM 2 is finding the object. {_FIRST_USE}")
            marked = shown.marked_by_sam(order, self._prompter)
        self.shown = marked

    def mark_by_words(self, text: str) -> None:
        assert self.shown is not None
        self._announce(f"Looking for it. {_FIRST_USE}")
        self.shown = self.find_words(self.shown, text)

    def find_words(self, view: GoalView, text: str) -> GoalView:
        return view.marked_by_words(text, self._prompter)

    @contextlib.contextmanager
    def queueing(self, episode: AgentEpisode, interaction: str, words: str) -> Iterator[QueuedGoal]:
        """Yield the words, or else the marked object. Once it is queued, take off its mask."""
        if words:
            episode.agent.check_can_follow(episode.objects, None)
            self._announce(f"Preparing to look for words. {_FIRST_USE}")
            self._prompter.load_pointer()  # A missing model should not end a plan half way.
            self._prompter.load_segmenter()
            yield QueuedGoal(interaction, words=words)
            return
        shown = self._marked()
        episode.agent.check_can_follow(episode.objects, shown.object_meant())
        yield QueuedGoal(interaction, shown)
        if not shown.is_goal:
            self.shown = GoalView(shown.source, shown.view, shown.objects, shown.step)

    @contextlib.contextmanager
    def giving_goal(self, episode: AgentEpisode, interaction: str | None) -> Iterator[MarkedGoal]:
        """Yield the marked object as a goal. Once the block has put it in force, show it so."""
        shown = self._marked()
        assert shown.mask is not None
        if interaction is None:
            raise ValueError("Choose what to do with the marked object, under the goal view.")
        goal = Goal(shown.view, shown.mask, interaction)
        number = shown.object_meant()
        # A goal that this policy cannot follow is refused now, before it ends the episode.
        episode.agent.check_can_follow(episode.objects, number)
        given = replace(shown, interaction=interaction, is_goal=True, step=None)
        yield MarkedGoal(goal, number)
        self.shown = self._in_force = given

    def describe(self, episode: Episode) -> dict[str, Any] | None:
        if (shown := self.shown) is None:
            return None
        masked_by = "SAM 2" if shown.number is None else "the engine"
        return {
            "source": shown.source,
            "step": shown.step,
            "masked_by": None if shown.mask is None else masked_by,
            "is_goal": shown.is_goal,
            "next_interaction": self.next_interaction,
            "can_be_judged": episode.adapter.judges_goals,
            "has_task_view": self._tasks_view is not None,
            "has_camera": _has_camera(episode.adapter),
            "camera_place": self._camera_place if shown.source == "camera" else None,
        }

    def close(self) -> None:
        camera, self._camera, self.shown = self._camera, None, None
        if camera:
            camera.close()

    def _marked(self) -> GoalView:
        if self.shown is None or self.shown.mask is None:
            raise ValueError("Mark an object first: click it, or describe it.")
        return self.shown

    def _open_camera(self, episode: AgentEpisode) -> None:
        adapter = episode.adapter
        if not _has_camera(adapter) or adapter.spec is None:
            raise ValueError("Only Doom has a second camera.")
        self._announce("Placing the second camera.")
        self._camera = camera = self._camera or SecondCamera(**adapter.spec.kwargs)
        # An episode's last step may end the level, and with it the drawing.
        actions = itertools.islice(
            episode.actions, max(len(episode.actions) - bool(episode.outcome), 0)
        )
        self._show_camera(episode, camera, *camera.visit(episode.seed, actions))

    def _show_camera(
        self, episode: Episode, camera: SecondCamera, obs: Observation, info: Info
    ) -> None:
        self._camera_place = episode.place_of(info["pose"])
        self.shown = GoalView("camera", obs["pov"], camera.object_map())


def _has_camera(adapter: CrossViewEnv) -> bool:
    """The camera plays in a plain Doom of its own, which would lack a registered task's scene."""
    return type(adapter) is DoomEnv


def _frame_of(episode: AgentEpisode, step: int | None) -> GoalView:
    present = len(episode.actions)
    if step is None or step == present:
        return GoalView("frame", episode.obs["pov"], episode.objects, present)
    return GoalView("frame", *episode.frames.frame(step), step)
