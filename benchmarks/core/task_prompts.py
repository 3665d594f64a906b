"""Tells STEVE-1 and GROOT-1 what to do at each reset: the task's text, or a video of it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, cast

import gymnasium as gym
import numpy as np

from envwrappers import FIRST_EVALUATION_SEED, Interaction
from envwrappers.actions import Action
from envwrappers.base import Info, Observation
from envwrappers.demos.video import VIDEO_SUFFIXES
from envwrappers.rollout import Rollout
from envwrappers.runtime.identity import file_digest
from policies import Policy, PromptedPolicy

Choice = Literal["text", "same-scene", "other-scene", "references"]
Source = Choice | Literal["loaded", "given text", "given video"]

# No paper gives its prompts for these tasks, so they are our own. Where a scene has words for its
# object, such as "the chest on the left", those take the place of the second part.
_INTERACTION_TEXTS = {
    "hunt_fence": ("hunt", "the sheep"),
    "hunt_cowonly": ("hunt", "the cow"),
    "mine_emerald": ("mine", "the emerald ore"),
    "mine_coal": ("mine", "the coal ore"),
    "interact_chest": ("open", "the chest"),
    "interact_house": ("open", "the door, and then the chest"),
    "navigate_village": ("go to", "the sand house"),
    "navigate_ocean": ("go to", "the water"),
    "tool_fire": ("set fire to", "the tree"),
    "tool_lava": ("fill the bucket with", "the lava"),
    "place_minecart": ("place the minecart on", "the rail"),
    "place_door": ("place the door on", "the diamond block"),
}
_SURVIVAL_TEXTS = {
    "combat_spider": "kill the spider",
    "combat_zombie": "kill the zombie",
    "harvest_log": "chop down a tree",
    "harvest_seed": "break tall grass",
    "find_cave": "find a cave",
}
_MEANINGS: dict[Source, str] = {
    "loaded": "the prompt that it was loaded with",
    "given text": "the text that was given",
    "given video": "the video that was given",
    "text": "the task's text, in crossview's own words",
    "same-scene": "a video of the scripted teacher in the same scene, from the same start",
    "other-scene": "a video of the scripted teacher in another scene of the task",
    "references": "one of the task's reference videos, chosen by the seed",
}
_VIDEO_SUFFIXES = (*VIDEO_SUFFIXES, ".avi")


@dataclass(frozen=True)
class TaskPromptSettings:
    """What STEVE-1 and GROOT-1 are told to do."""

    prompt_from: Choice | None = None
    """By default STEVE-1 gets the task's text, and GROOT-1 the references if there are any, or
    else a video of the teacher in the same scene."""
    references: Path | None = None
    """A folder of reference videos, as TASK.mp4 or anywhere under TASK/."""
    prompt_text: str | None = None
    """One text for every episode."""
    prompt_video: Path | None = None
    """One video for every episode."""

    def source_for(self, policy: Policy | None) -> Source | None:
        """Return ``None`` for a player that takes no prompt."""
        if not isinstance(policy, PromptedPolicy):
            return None
        if policy.is_loaded_with_prompt:
            return "loaded"
        if policy.reads_text and self.prompt_text is not None:
            return "given text"
        if self.prompt_video:
            return "given video"
        if self.prompt_from and (policy.reads_text or self.prompt_from != "text"):
            return self.prompt_from
        if policy.reads_text:
            return "text"
        return "references" if self.references else "same-scene"

    def require_used(self, *players: Policy | None) -> None:
        """Refuse a flag that none of these players would be prompted by."""
        sources = {self.source_for(each) for each in players}
        wanted = {
            "prompt_from": self.prompt_from,
            "references": self.references and "references",
            "prompt_text": None if self.prompt_text is None else "given text",
            "prompt_video": self.prompt_video and "given video",
        }
        for name, source in wanted.items():
            if source and source not in sources:
                told = " ".join(filter(None, map(self.describe, players)))
                cause = told or "Only STEVE-1 and GROOT-1 take prompts."
                raise ValueError(f"--{name.replace('_', '-')} would go unused. {cause}")

    def describe(self, policy: Policy | None) -> str:
        """Return a sentence for a report, or nothing for a player that takes no prompt."""
        if not (isinstance(policy, PromptedPolicy) and (source := self.source_for(policy))):
            return ""
        return f"{policy.title} sees no goal, and follows {_MEANINGS[source]}."

    def identity(self, policy: Policy | None, task: str) -> Any:
        """Return what changes with a task's prompts, as JSON data."""
        source = self.source_for(policy)
        text = self.prompt_text if source == "given text" else None
        return source, text, [*map(file_digest, self.videos(source, task))]

    def videos(self, source: Source | None, task: str) -> list[Path]:
        """Return the files that a task's prompts come from, or raise ``ValueError``."""
        if source == "given video" and self.prompt_video:
            if not (file := self.prompt_video.expanduser()).is_file():
                raise ValueError(f"There is no video file {file}. A folder goes to --references.")
            return [file]
        if source != "references":
            return []
        if self.references is None:
            raise ValueError("--prompt-from references needs --references FOLDER.")
        folder = self.references.expanduser()
        beside = [file for file in folder.glob("*") if file.stem == task]
        found = [x for x in (*beside, *(folder / task).rglob("[!.]*")) if _is_video(x)]
        if not found:
            raise ValueError(f"{folder} has no {task}.mp4, and no video under {task}/.")
        return sorted(found)


class TaskPrompts(gym.Wrapper[Observation, Action, Observation, Action]):
    """Sets a policy's prompt at each reset. A teacher's video is played in this same engine first.

    With a decoy among the reset's options, the teacher goes for that.
    """

    def __init__(
        self,
        env: gym.Env[Observation, Action],
        policy: PromptedPolicy,
        task: str | None = None,
        settings: TaskPromptSettings = TaskPromptSettings(),
    ) -> None:
        super().__init__(env)
        self._policy = cast(Any, policy)  # Only some take text.
        self._task = task or env.get_wrapper_attr("task_name") or "default"
        self._source = settings.source_for(policy)
        self._videos = settings.videos(self._source, self._task)
        if self._source == "given text":
            self._policy.set_prompt(text=settings.prompt_text)
        elif self._source == "given video":
            policy.set_prompt(video=self._videos[0])
        elif self._source in ("same-scene", "other-scene"):
            try:
                env.get_wrapper_attr("make_teacher")()
            except ValueError as error:
                advice = f"Give {policy.title} videos with --references or --prompt-video."
                raise ValueError(f"{error} {advice}") from error

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, Info]:
        if self._source in ("same-scene", "other-scene"):
            seed = self.env.reset(options=options)[1]["seed"] if seed is None else seed
            self._policy.set_prompt(video=self._teachers_video(seed, options or {}))
        obs, info = self.env.reset(seed=seed, options=options)
        if self._source == "text":
            self._policy.set_prompt(text=task_text(self._task, obs, info))
        elif self._source == "references":
            self._policy.set_prompt(video=self._videos[info["seed"] % len(self._videos)])
        return obs, info

    def _teachers_video(self, seed: int, options: dict[str, Any]) -> Iterator[np.ndarray]:
        if self._source == "other-scene":  # A training seed, and never this one.
            seed = (seed + FIRST_EVALUATION_SEED // 2) % FIRST_EVALUATION_SEED
        rollout = Rollout(self.env, seed, options)
        decoy = bool(options.get("decoy")) or options.get("control") == "decoy"
        teacher = self.env.get_wrapper_attr("make_teacher")(decoy=decoy)
        teacher.reset(seed=seed)
        # What the teacher acted on, as in a recording, so the target is still there at the end.
        return (step.seen["pov"] for step in rollout.run(teacher.act))


def task_text(task: str, obs: Observation, info: Info) -> str:
    """Return what an episode asks for, in words, given what its reset returned.

    >>> task_text("interact_chest", {}, {"prompt": "the chest on the left"})
    'open the chest on the left'
    >>> task_text("any", {"interaction": Interaction.HUNT}, {"target": "DoomImp"})
    'hunt the doom imp'
    """
    if task in _INTERACTION_TEXTS:
        verb, thing = _INTERACTION_TEXTS[task]
        return f"{verb} {info.get('prompt') or thing}"
    if text := info.get("prompt") or _SURVIVAL_TEXTS.get(task):
        return str(text)
    if isinstance(info.get("target"), str) and obs["interaction"]:
        thing = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", info["target"])
        return f"{Interaction(obs['interaction']).name} the {thing}".lower()
    raise ValueError(f"The task {task} has no text of its own. Give one with --prompt-text.")


def _is_video(file: Path) -> bool:
    return file.suffix.lower() in _VIDEO_SUFFIXES and file.is_file()
