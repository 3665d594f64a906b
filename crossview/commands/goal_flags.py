"""The flags that give ``crossview run`` a goal."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import tyro

from envwrappers import Goal, Interaction, RenewGoal, read_image, read_mask
from envwrappers.base import Info, Observation
from envwrappers.goal_files import Tone
from envwrappers.goals import as_interaction
from envwrappers.unreal import RescueGoals, UnrealEnv
from policies.prompting import GoalPrompter, Marks, PromptSettings
from policies.prompting.marks import checked_text

#: As in the paper's best setting, ROCKET-2 (30).
_TASK_PROMPT_RENEWAL_STEPS = 30


@dataclass(frozen=True)
class GoalFlags:
    """A goal of your own, in place of the task's."""

    goal_image: Path | None = None
    """The picture that the goal is marked on; by default, the agent's own view."""
    goal_mask: Path | None = None
    """A mask of that picture, from a paint program."""
    marked: Tone | None = None
    """Which of the mask's tones is the object, where that is unclear."""
    click: tuple[float, ...] = ()
    """X Y on the object, in pixels from the top left. More pairs refine it."""
    exclude: tuple[float, ...] = ()
    """X Y on what the mask should leave out."""
    box: tuple[float, float, float, float] | None = None
    """X0 Y0 X1 Y1, two opposite corners round the object."""
    text: str | None = None
    """The object in words, such as "the chest on the left"."""
    task_prompt: bool = False
    """Use the task's own words in MineStudio, or its clue in ATEC's rescue."""
    interaction: str | None = None
    """hunt, mine, use, craft, switch or approach; by default, the task's."""
    renew_every: int | None = None
    """Look for the words again every so many steps; by default never, or 30 with --task-prompt."""
    models: tyro.conf.OmitArgPrefixes[PromptSettings] = PromptSettings()

    def check(self) -> None:
        """Refuse flags that clash. In ``__post_init__``, tyro would add its own inner names."""
        self.models.check()
        if len(self._means) > 1:
            raise ValueError(f"Give the goal one way, not by {' and '.join(self._means)}.")
        in_words = self.text is not None or self.task_prompt
        ways = "--goal-mask, --click, --box or --text"
        needs = [
            ("--goal-mask", self.goal_mask, "--goal-image", self.goal_image),
            ("--marked", self.marked, "--goal-mask", self.goal_mask),
            ("--goal-image", self.goal_image, ways, self._means and not self.task_prompt),
            ("--interaction", self.interaction, ways, self._means and not self.task_prompt),
            (
                "--renew-every",
                self.renew_every is not None,
                "--text or --task-prompt, and no --goal-image: it searches the agent's own view",
                in_words and not self.goal_image,
            ),
        ]
        for name in self.models.changed():
            flag = "--" + name.replace("_", "-")
            if name.startswith(("owl", "molmo")):
                needs.append((flag, True, "--text or --task-prompt", in_words))
            else:
                needs.append((flag, True, "--click, --box or --text", in_words or self._has_marks))
        for flag, is_given, needed, is_there in needs:
            if is_given and not is_there:
                raise ValueError(f"{flag} needs {needed}.")
        if self.renew_every is not None and self.renew_every < 1:
            raise ValueError(f"--renew-every must be at least 1, not {self.renew_every}.")
        if self.interaction is not None and as_interaction(self.interaction) is Interaction.NONE:
            raise ValueError("A marked object needs an interaction other than none.")
        if self.text is not None:
            checked_text(self.text)

    @property
    def are_given(self) -> bool:
        return bool(self._means)

    def wrap(self, env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
        """Return the environment with this goal. Files and models are opened before it starts."""
        if not self.are_given:
            return env
        prompter = GoalPrompter(self.models)
        # Where the engine gives no masks, a mark is how the task's own goal is given.
        own_goal = self.text is not None or env.get_wrapper_attr("judges_goals")
        if self.goal_image:
            view = read_image(self.goal_image)
            mask = self._mask_on(view, prompter)
            return RenewGoal(
                env, lambda obs, info: Goal(view, mask, self._interaction(info)), own_goal=own_goal
            )
        if self._has_marks:
            Marks(self.click, self.box, self.exclude).within(*env.get_wrapper_attr("resolution"))
        else:
            prompter.load_pointer()
        prompter.load_segmenter()
        if not self.task_prompt:
            return RenewGoal(
                env, functools.partial(self._in_view, prompter), self.renew_every, own_goal
            )
        every = self.renew_every or _TASK_PROMPT_RENEWAL_STEPS
        if isinstance(env.unwrapped, UnrealEnv):
            return RescueGoals(env, prompter.from_text, every)
        return RenewGoal(env, prompter.from_task_prompt, every)

    @property
    def _has_marks(self) -> bool:
        return bool(self.click or self.box or self.exclude)

    @property
    def _means(self) -> list[str]:
        given = {
            "--goal-mask": self.goal_mask,
            "--box" if self.box else "--click": self._has_marks,
            "--text": self.text is not None,
            "--task-prompt": self.task_prompt,
        }
        return [flag for flag, value in given.items() if value]

    def _in_view(self, prompter: GoalPrompter, obs: Observation, info: Info) -> Goal:
        interaction = self._interaction(info)
        return Goal(obs["pov"], self._mask_on(obs["pov"], prompter), interaction)

    def _mask_on(self, view: np.ndarray, prompter: GoalPrompter) -> np.ndarray:
        height, width = view.shape[:2]
        if self.goal_mask:
            return read_mask(self.goal_mask, self.marked, (width, height))
        if self.text is None:
            marks = Marks(self.click, self.box, self.exclude).within(width, height)
        else:
            marks = prompter.load_pointer().locate(view, self.text)
        return prompter.load_segmenter().segment(view, marks)

    def _interaction(self, info: Info) -> Interaction:
        if self.interaction is not None:
            return as_interaction(self.interaction)
        if info["interaction"] == Interaction.NONE:
            raise ValueError("This task has no interaction of its own, so give --interaction.")
        return info["interaction"]
