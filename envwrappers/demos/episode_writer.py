"""Writes one episode out of sight, and deals with those that a kill or a full disk cut off."""

from __future__ import annotations

import contextlib
import itertools
import json
import weakref
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from envwrappers.actions import Action
from envwrappers.base import Info, Observation
from envwrappers.demos.annotations import AnnotationWriter, lines_of, pack
from envwrappers.demos.demo import FORMAT_VERSION, Demo
from envwrappers.demos.drafts import Draft, free_dead_names
from envwrappers.demos.lines import LineWriter
from envwrappers.demos.video import VideoWriter, read_frames
from envwrappers.runtime.files import naming, replacing, write_atomically
from envwrappers.runtime.progress import track

#: The ending of an episode that stopped before the game ended it.
CUT_SHORT = {"terminated": False, "truncated": True, "complete": False}


class EpisodeWriter:
    """Takes the reset's frame, then an action and a frame per step, then ``finish``.

    Args:
        name: what the files are called, in place of the task and the seed.
        rescuable: unless it is discarded, ``remove_dead_drafts`` saves what was written of it.
    """

    def __init__(
        self,
        folder: Path,
        metadata: dict[str, Any],
        lossless: bool,
        name: str | None = None,
        rescuable: bool = False,
    ) -> None:
        self.steps = 0
        self._name = name
        self._rescuable = rescuable
        self._folder = folder
        self._metadata = {"format_version": FORMAT_VERSION, **metadata, "lossless": lossless}
        self._total_reward = 0.0
        self._last_info: Info = {}
        self._lines = LineWriter()
        self._draft = draft = Draft.begin(folder)
        with naming(folder), contextlib.ExitStack() as cleanup:
            cleanup.callback(draft.leave if rescuable else draft.delete)
            self._actions = draft.actions.open("wb")
            cleanup.callback(_quietly, self._actions.close)
            self._annotations = AnnotationWriter(draft.annotations)
            cleanup.callback(_quietly, self._annotations.stop)
            self._video = VideoWriter(draft.video, lossless=lossless, in_place=rescuable)
            cleanup.callback(self._video.discard)
            self._stop = weakref.finalize(self, cleanup.pop_all().close)
        if rescuable:
            write_atomically(draft.opening, json.dumps(self._metadata).encode())

    def add_frame(self, obs: Observation, reward: float, info: Info) -> None:
        with naming(self._folder):
            self._annotations.add(obs, reward, info)
        self._video.add(obs["pov"])
        self._total_reward += reward
        success, failure = info.get("success"), info.get("failure")
        self._last_info = {
            "success": None if success is None else bool(success),
            "failure": str(failure) if failure else None,
        }

    def add_action(self, action: Action) -> None:
        with naming(self._folder):
            self._actions.write(self._lines.line(action).encode())
            self._actions.flush()
        self.steps += 1

    def finish(self, **ending: bool) -> Demo:
        """Publish the episode under a name that nothing in the folder has."""
        outcome = {"steps": self.steps, "total_reward": self._total_reward, **self._last_info}
        with naming(self._folder), contextlib.ExitStack() as cleanup:
            cleanup.callback(self.abandon)
            self._actions.close()
            self._video.close()
            self._annotations.close()
            self._draft.seal({**self._metadata, **outcome, **ending})
            demo = self._draft.publish(self._name)
            self.discard()
        return demo

    def abandon(self) -> None:
        """Stop writing. Only a rescuable episode's draft stays."""
        self._stop()

    def discard(self) -> None:
        self._draft.opening.unlink(missing_ok=True)
        self._stop()
        if self._rescuable:
            self._draft.delete()


def remove_dead_drafts(folder: Path) -> None:
    """Delete what killed recorders left, after publishing what is rescuable."""
    free_dead_names(folder)
    for draft in Draft.dead_in(folder):
        with contextlib.suppress(OSError):  # While the disk is full, it waits for the next call.
            draft.take_back()
            if draft.opening.exists() and (draft.metadata.exists() or _mend(draft)):
                draft.publish()
            draft.delete()


def _quietly(close: Callable[[], None]) -> None:
    with contextlib.suppress(OSError):  # Closing a file tries its failed write again.
        close()


def _mend(draft: Draft) -> bool:
    """Cut the parts to the steps that all of them hold, and seal the draft if there is any."""
    metadata, lines = json.loads(draft.opening.read_bytes()), lines_of(draft.annotations)
    actions = sum(1 for _ in _whole_lines(draft.actions))
    most_frames = min(actions + 1, sum(1 for _ in _whole_lines(lines)))
    # The decoder hides the damage in a torn frame, so the last one is not trusted.
    frames = (frame for frame, _ in itertools.pairwise(read_frames(draft.video)))
    steps = -1
    with VideoWriter(draft.video, lossless=metadata["lossless"]) as video:
        for _, frame in zip(track(range(most_frames), "Rescuing an episode"), frames, strict=False):
            video.add(frame)
            steps += 1
        if steps < 1:
            return False
        # The video is replaced last, so that trying again after a failure loses no more of it.
        _rewrite(draft.actions, itertools.islice(_whole_lines(draft.actions), steps))
        _rewrite(lines, itertools.islice(_whole_lines(lines), steps + 1))
        pack(draft.annotations)
    reward = sum(json.loads(line)["reward"] for line in _whole_lines(lines))
    outcome = {"steps": steps, "total_reward": reward, "success": None, "failure": None}
    draft.seal(metadata | outcome | CUT_SHORT)
    return True


def _whole_lines(file: Path) -> Iterator[bytes]:
    with file.open("rb") as lines:  # A power cut can leave zeros where lines were.
        yield from itertools.takewhile(lambda x: x.endswith(b"\n") and b"\0" not in x, lines)


def _rewrite(file: Path, lines: Iterable[bytes]) -> None:
    with replacing(file) as stream:
        stream.writelines(lines)
