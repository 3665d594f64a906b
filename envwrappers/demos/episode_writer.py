"""Writes one episode out of sight, and moves it into its folder once it is whole."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import re
import shutil
import uuid
import weakref
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from envwrappers.actions import Action
from envwrappers.base import Info, Observation
from envwrappers.demos.annotations import AnnotationWriter
from envwrappers.demos.demo import ANNOTATIONS_SUFFIX, FORMAT_VERSION, METADATA_SUFFIX, Demo
from envwrappers.demos.lines import LineWriter
from envwrappers.demos.video import VideoWriter

_DRAFT_PREFIX = ".crossview-draft-"
# A draft's files have no suffix, so that nobody's search for *.mp4 finds them. They are moved in
# this order, so that a pair never shows without its side files.
_SUFFIXES = {
    "metadata": METADATA_SUFFIX,
    "annotations": ANNOTATIONS_SUFFIX,
    "actions": ".jsonl",
    "video": ".mp4",
}


class EpisodeWriter:
    """Takes the reset's frame, then an action and a frame per step, then ``finish``.

    Args:
        name: what the files are called, in place of the task and the seed.
    """

    def __init__(
        self, folder: Path, metadata: dict[str, Any], lossless: bool, name: str | None = None
    ) -> None:
        self.steps = 0
        self._name = name
        self._folder = folder
        self._metadata = {"format_version": FORMAT_VERSION, **metadata, "lossless": lossless}
        self._total_reward = 0.0
        self._last_info: Info = {}
        self._lines = LineWriter()
        with contextlib.ExitStack() as cleanup:
            self._draft = folder / f"{_DRAFT_PREFIX}{uuid.uuid4().hex}"
            self._draft.mkdir(parents=True)
            cleanup.callback(shutil.rmtree, self._draft, ignore_errors=True)
            cleanup.enter_context(FileLock(self._draft / "lock", thread_local=False))
            self._actions = cleanup.enter_context(
                (self._draft / "actions").open("w", encoding="utf-8", newline="\n")
            )
            self._annotations = AnnotationWriter(self._draft / "annotations")
            cleanup.callback(self._annotations.discard)
            self._video = VideoWriter(self._draft / "video", lossless=lossless)
            cleanup.callback(self._video.discard)
            self._clean_up = weakref.finalize(self, cleanup.pop_all().close)

    def add_frame(self, obs: Observation, reward: float, info: Info) -> None:
        self._video.add(obs["pov"])
        self._annotations.add(obs, reward, info)
        self._total_reward += reward
        success, failure = info.get("success"), info.get("failure")
        self._last_info = {
            "success": None if success is None else bool(success),
            "failure": str(failure) if failure else None,
        }

    def add_action(self, action: Action) -> None:
        self._actions.write(self._lines.line(action))
        self.steps += 1

    def finish(self, **ending: bool) -> Demo:
        """Publish the episode under a name that nothing in the folder has."""
        outcome = {"steps": self.steps, "total_reward": self._total_reward, **self._last_info}
        metadata = {**self._metadata, **outcome, **ending}
        try:
            self._actions.close()
            self._annotations.close()
            self._video.close()
            (self._draft / "metadata").write_text(json.dumps(metadata, indent=2) + "\n", "utf-8")
            for part in _SUFFIXES:  # Otherwise a power cut could leave whole names on empty files.
                with (self._draft / part).open("rb+") as file:
                    os.fsync(file.fileno())
            name = self._claim_name()
            for part, suffix in _SUFFIXES.items():
                (self._draft / part).replace(self._folder / f"{name}{suffix}")
        finally:
            self.discard()
        return Demo(name, self._folder / f"{name}.mp4", self._folder / f"{name}.jsonl", metadata)

    def discard(self) -> None:
        self._clean_up()

    def _claim_name(self) -> str:
        # VPT's loader cuts a name at its first dot.
        task = re.sub(r"[^\w-]+", "_", str(self._name or self._metadata["task"] or "episode"))[-60:]
        seed = None if self._name else self._metadata["seed"]
        first_choice = task if seed is None else f"{task}-{seed:07d}"
        for number in itertools.count(1):
            name = first_choice if number == 1 else f"{first_choice}-{number}"
            if not any((self._folder / f"{name}{end}").exists() for end in _SUFFIXES.values()):
                with contextlib.suppress(FileExistsError):  # Another recorder was quicker.
                    (self._folder / f"{name}{METADATA_SUFFIX}").touch(exist_ok=False)
                    break
        return name


def remove_dead_drafts(folder: Path) -> None:
    """Delete what killed recorders left. A live one holds its draft's lock."""
    for actions in folder.glob(f"{_DRAFT_PREFIX}*/actions"):  # Made only once the lock is held.
        with contextlib.suppress(Timeout, OSError), FileLock(actions.with_name("lock"), timeout=0):
            shutil.rmtree(actions.parent)
