"""One demonstration: its files, and streams of what they hold."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from envwrappers.actions import Action
from envwrappers.demos.annotations import Annotation, read_annotations
from envwrappers.demos.outcomes import outcome_in, success_in
from envwrappers.demos.playback import Playback, Step, read_records
from envwrappers.demos.problems import OnProblem, warn
from envwrappers.demos.repairs import GUI_SCALES
from envwrappers.runtime.identity import file_digest
from envwrappers.runtime.outputs import new_folder

FORMAT_VERSION = 2
METADATA_SUFFIX = ".crossview.json"
ANNOTATIONS_SUFFIX = ".crossview.zip"

_SAMPLED_VIDEO_END_BYTES = 2**16
_SAMPLED_ACTIONS_END_BYTES = 2**20


@dataclass(frozen=True)
class Demo:
    """A video and its actions. It holds no open file, so it can be sent to a worker.

    Attributes:
        name: its path within the folder, without a suffix.
        metadata: task, seed and outcome, for our own recordings; otherwise empty.
        recorder_version: of OpenAI's recorder, where a folder's name or an index file tells.
        side_names: of the side files, where they are not in the case that we wrote them in.
    """

    name: str
    video: Path
    actions_file: Path
    metadata: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)
    recorder_version: str | None = None
    side_names: tuple[str, ...] = field(default=(), compare=False, repr=False)

    @property
    def annotations_file(self) -> Path:
        """Where our own recordings keep their goals, masks, rewards and events."""
        return self._side_file(ANNOTATIONS_SUFFIX)

    @property
    def metadata_file(self) -> Path:
        return self._side_file(METADATA_SUFFIX)

    @property
    def files(self) -> tuple[Path, ...]:
        """All that it can have, with the pair that makes it visible last."""
        return self.metadata_file, self.annotations_file, self.actions_file, self.video

    @property
    def success(self) -> bool | None:
        """Whether it was won; ``None`` if nothing judged it, or no outcome was recorded."""
        return success_in(self.metadata)

    @property
    def outcome(self) -> str:
        """How it ended: ``success``, a failure's name, ``not judged``, ``cut short`` and so on."""
        return outcome_in(self.metadata)

    @property
    def fingerprint(self) -> str:
        """A hash of the video and the actions, which a move or a copy leaves alone."""
        digest = hashlib.sha256(repr(GUI_SCALES.get(self.recorder_version or "")).encode())
        for file in (self.video, self.actions_file):
            with contextlib.suppress(OSError):  # Reading the steps will say why.
                digest.update(file_digest(file).encode())
        return digest.hexdigest()[:32]

    @property
    def sampled_fingerprint(self) -> str:
        """A hash of the files' sizes and ends, by which older clips and policies name it."""
        digest = hashlib.sha256(repr(GUI_SCALES.get(self.recorder_version or "")).encode())
        digest.update(_size_and_ends(self.video, _SAMPLED_VIDEO_END_BYTES))
        digest.update(_size_and_ends(self.actions_file, _SAMPLED_ACTIONS_END_BYTES))
        return digest.hexdigest()[:32]

    def steps(self, on_problem: OnProblem = warn) -> Iterator[Step]:
        """Yield every step that has both its action and its frame, null ones included.

        Damage goes to ``on_problem``, and never raises. A ruined demonstration yields nothing.
        """
        return (step for step, _ in Playback(self).transitions(on_problem))

    def annotated_steps(self, on_problem: OnProblem = warn) -> Iterator[tuple[Step, Annotation]]:
        """Yield each step with its frame's annotation. Damage to those raises ``ValueError``."""
        notes = self.annotations()
        for step in self.steps(on_problem):
            if (note := next((x for x in notes if x.index == step.index), None)) is None:
                return
            yield step, note

    def actions(self, on_problem: OnProblem = warn) -> Iterator[Action]:
        """Yield each step's action, and a null one if it is lost, without decoding the video."""
        return (action for _, action in read_records(self, on_problem))

    def frames(self, start: int = 0) -> Generator[np.ndarray, None, None]:
        """Yield each step's frame with no cursor, then that of the ending, until any damage."""
        with contextlib.closing(Playback(self).frames(start)) as frames:
            yield from (frame for frame, _ in itertools.takewhile(lambda x: x[1], frames))

    def annotations(self) -> Iterator[Annotation]:
        """Yield the goal, reward and ``info`` of each frame. Only our own recordings have any."""
        if self.metadata or self.annotations_file.exists():
            yield from read_annotations(self.annotations_file)

    def delete(self) -> None:
        """Remove the video, the actions and our side files from the disk."""
        for file in reversed(self.files):
            file.unlink(missing_ok=True)

    def set_aside(self, hidden_folder: Path) -> Path:
        """Move its files into a new folder within that one, and return the new one."""
        shelf = new_folder(hidden_folder / self.video.stem)
        for file in filter(Path.exists, reversed(self.files)):
            file.rename(shelf / file.name)
        return shelf

    def _side_file(self, suffix: str) -> Path:
        names = (name for name in self.side_names if name.lower().endswith(suffix))
        return self.video.with_name(next(names, self.video.stem + suffix))


def _size_and_ends(file: Path, end_bytes: int) -> bytes:
    try:
        size = file.stat().st_size
        with file.open("rb") as content:
            start = content.read(end_bytes)
            content.seek(max(len(start), size - end_bytes))
            return b"%d:%b%b" % (size, start, content.read(end_bytes))
    except OSError:
        return b"unreadable"
