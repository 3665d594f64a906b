"""The wrapper that records an environment."""

from __future__ import annotations

import contextlib
import inspect
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium import spaces
from gymnasium.utils import RecordConstructorArgs

from envwrappers.actions import Action, complete_action, make_action_space
from envwrappers.base import CrossViewEnv, Info, Observation
from envwrappers.demos.annotations import json_part
from envwrappers.demos.demo import Demo
from envwrappers.demos.episode_writer import CUT_SHORT, EpisodeWriter, remove_dead_drafts
from envwrappers.tasks import TASK_OPTIONS


class RecordDemos(gym.Wrapper[Observation, Action, Observation, Action], RecordConstructorArgs):
    """Saves each episode in the folder as BASALT's pair of files, and two side files.

    An episode appears when it ends, and never replaces another. One that ``reset`` or ``close``
    cuts short is kept, with ``complete`` false in its metadata. One that an exception or a kill
    interrupts is not. Several environments may record into one folder at once.

    Args:
        lossless: keep every pixel of the video. Masks and goals are lossless either way.
        details: added to each episode's metadata, such as ``{"agent": "me"}``.
        keep_on_error: keep an interrupted episode too, since a person's cannot be played again.
            After a kill or a full disk, it appears when the folder is next recorded into.

    Attributes:
        description: the part of the metadata that all episodes share.
        last_demo: the latest episode saved.
    """

    def __init__(
        self,
        env: gym.Env[Observation, Action],
        folder: str | Path,
        *,
        lossless: bool = True,
        details: Mapping[str, Any] | None = None,
        keep_on_error: bool = False,
    ) -> None:
        RecordConstructorArgs.__init__(
            self,
            folder=str(folder),
            lossless=lossless,
            details=details,
            keep_on_error=keep_on_error,
        )
        super().__init__(env)
        self.description = json_part({**_describe(env), **(details or {})})
        self.folder = Path(folder).expanduser().absolute()
        if self.folder.is_file():
            raise ValueError(f"{self.folder} is a file. Recordings go into a folder.")
        self.folder.mkdir(parents=True, exist_ok=True)
        remove_dead_drafts(self.folder)
        self.last_demo: Demo | None = None
        self._lossless = lossless
        self._keep_on_error = keep_on_error
        self._episode: EpisodeWriter | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, Info]:
        self.end_episode()
        obs, info = self.env.reset(seed=seed, options=options)
        start = {"seed": info.get("seed", seed), "reset_options": json_part(options or {})}
        metadata = {**self.description, **json_part(start)}
        self._episode = EpisodeWriter(
            self.folder, metadata, self._lossless, rescuable=self._keep_on_error
        )
        with self._abandoning_on_error():
            self._episode.add_frame(obs, 0.0, info)
        return obs, info

    def step(self, action: Action) -> tuple[Observation, Any, bool, bool, Info]:
        whole = complete_action(action)  # A refused action leaves the episode as it was.
        with self._abandoning_on_error():
            try:
                obs, reward, terminated, truncated, info = self.env.step(action)
            except Exception:
                if self._keep_on_error:
                    self.end_episode()
                raise
            if self._episode:
                self._episode.add_action(whole)
                self._episode.add_frame(obs, float(reward), info)
                if terminated or truncated:
                    self._save(terminated=bool(terminated), truncated=bool(truncated))
        return obs, reward, terminated, truncated, info

    def discard_episode(self) -> None:
        """Drop the episode in progress. Recording starts again at the next ``reset``."""
        episode, self._episode = self._episode, None
        if episode:
            episode.discard()

    def close(self) -> None:
        try:
            # In a ``with`` or ``finally``, this is how Ctrl-C or the agent's own error shows.
            if sys.exception() is not None and not self._keep_on_error:
                self.discard_episode()
            self.end_episode()
        finally:
            super().close()

    def end_episode(self) -> None:
        """Save the episode in progress as incomplete, if it has a step."""
        if self._episode and self._episode.steps:
            self._save(**CUT_SHORT)
        self.discard_episode()

    def _save(self, terminated: bool, truncated: bool, complete: bool = True) -> None:
        episode, self._episode = self._episode, None
        assert episode is not None
        self.last_demo = episode.finish(
            terminated=terminated, truncated=truncated, complete=complete
        )

    @contextlib.contextmanager
    def _abandoning_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            episode, self._episode = self._episode, None
            if episode:
                episode.abandon()
            raise


def _describe(env: gym.Env[Any, Any]) -> dict[str, Any]:
    seen = env.observation_space
    parts = seen.spaces if isinstance(seen, spaces.Dict) else {}
    keys = {"pov", "goal_view", "goal_mask", "interaction"}
    if env.action_space != make_action_space() or not keys <= parts.keys():
        raise ValueError(
            "RecordDemos needs the common actions and observations. Put it inside any wrapper "
            "that changes them: FlatView(RecordDemos(env, folder))."
        )
    spec = env.unwrapped.spec
    options = dict(spec.kwargs) if spec else {}
    adapter = env.unwrapped
    level = adapter.level_digest(options) if isinstance(adapter, CrossViewEnv) else None
    task = next((options.pop(key) for key in TASK_OPTIONS if options.get(key)), None)
    options.pop("resolution", None)
    return {
        "engine": spec.id if spec else type(adapter).__name__,
        "task": getattr(adapter, "task_name", None) or task,
        "resolution": (parts["pov"].shape or ())[1::-1],
        "engine_options": json_part(options),
        **({"level_sha256": level} if level else {}),
    }


def default_options(adapter: type) -> dict[str, Any]:
    """Return what an option is where a recording's ``engine_options`` leave it out."""
    signatures = (inspect.signature(base) for base in reversed(adapter.__mro__[:-1]))
    parameters = (each for signature in signatures for each in signature.parameters.values())
    return json_part({x.name: x.default for x in parameters if x.default is not x.empty})
