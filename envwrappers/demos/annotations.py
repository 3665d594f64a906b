"""The side file for what BASALT's format lacks at each frame: goal, reward and ``info``.

It is a zip of ``frames.jsonl``, with a line for each frame, and ``images``, with the PNGs whose
lengths those lines give, end to end. A member for each image, as in format 1, would make the zip's
directory, which is held in memory, grow with the episode.
"""

from __future__ import annotations

import contextlib
import io
import itertools
import json
import shutil
import struct
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Annotated, Any

import numpy as np
from PIL import Image
from pydantic import BaseModel, Field, StrictFloat

from envwrappers.base import MAX_SIDE_PIXELS, Info, Observation
from envwrappers.demos.checksums import frame_crc32
from envwrappers.demos.problems import cause_of
from envwrappers.goals import Goal, Interaction
from envwrappers.runtime.bounded import parse_object

MAX_LINE_BYTES = 4_000_000
MAX_MASKS = 16

_LINES, _IMAGES = "frames.jsonl", "images"
_MAX_LISTED_VALUES = 1024
_CHECKED_BYTES_AT_ONCE = 2**15
_MAX_PNG_BYTES = 4 * MAX_SIDE_PIXELS**2
# A flipped bit can make zipfile see a password or an unknown version, and Pillow a huge image.
_DAMAGE = (
    *(OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, struct.error),
    *(SyntaxError, Image.DecompressionBombError, ValueError, KeyError),
)
#: A PNG's length in bytes, or in format 1 its member's name.
_Stored = Annotated[int, Field(gt=0, le=_MAX_PNG_BYTES)] | str


class _Pose(BaseModel):
    x: StrictFloat | None = None
    y: StrictFloat | None = None
    z: StrictFloat | None = None
    pitch: StrictFloat | None = None
    yaw: StrictFloat | None = None


class _KnownInfo(BaseModel):
    """The entries whose types the readers of ``Annotation.info`` rely on."""

    pose: _Pose = _Pose()
    events: list[Any] = []
    success: bool | None = None


class _Line(BaseModel):
    """Its images are stored in the order of these fields."""

    reward: float
    interaction: Interaction
    info: _KnownInfo
    masks: Annotated[dict[str, _Stored], Field(max_length=MAX_MASKS)]
    goal_view: _Stored | None = None
    goal_mask: _Stored | None = None
    frame_crc32: int | None = None


@dataclass(frozen=True, eq=False)
class Annotation:
    """What the environment returned together with one frame.

    Attributes:
        index: the frame's number. Frame 0 is the reset's, and frame i + 1 follows action i.
        reward: for the action before this frame; 0 at the reset.
        info: such as ``pose``, ``events``, ``success`` and ``target_mask``.
        goal: the observation's. It is the same object for as long as it does not change.
        frame_crc32: of the frame's pixels as they were played, where the recording has checksums.
    """

    index: int
    reward: float
    info: Info
    goal: Goal
    frame_crc32: int | None = None


class AnnotationWriter:
    """Streams annotations to two files beside the zip. A goal's images are stored on a change."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._lines, self._images = lines_of(file).open("wb"), _images_of(file).open("wb")
        self._goal_images: dict[str, np.ndarray] = {}

    def add(self, obs: Observation, reward: float, info: Info) -> None:
        masks = [*itertools.islice((key for key in info if _is_mask(info[key])), MAX_MASKS)]
        line: dict[str, Any] = {
            "reward": reward,
            "interaction": int(obs["interaction"]),
            "info": json_part({key: info[key] for key in info if key not in masks}),
            "masks": {key: self._store(info[key]) for key in masks},
            "frame_crc32": frame_crc32(obs["pov"]),
        }
        for key in ("goal_view", "goal_mask"):
            if key not in self._goal_images or not np.array_equal(obs[key], self._goal_images[key]):
                self._goal_images[key] = np.array(obs[key])
                line[key] = self._store(obs[key])
        self._images.flush()  # So that a line on the disk always has its images.
        self._lines.write(json.dumps(line).encode() + b"\n")
        self._lines.flush()

    def close(self) -> None:
        self.stop()
        pack(self._file)

    def stop(self) -> None:
        """Close the two files, and make no zip."""
        with contextlib.closing(self._lines):
            self._images.close()

    def _store(self, pixels: np.ndarray) -> int:
        encoded = io.BytesIO()
        Image.fromarray(pixels).save(encoded, "PNG", compress_level=1)
        return self._images.write(encoded.getvalue())


def lines_of(file: Path) -> Path:
    """Return where the lines wait until they are packed into this zip."""
    return file.with_name(f"{file.name}-lines")


def _images_of(file: Path) -> Path:
    return file.with_name(f"{file.name}-images")


def pack(file: Path) -> None:
    """Make the zip from what a writer streamed."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, source in ((_LINES, lines_of(file)), (_IMAGES, _images_of(file))):
            member = zipfile.ZipInfo(name)  # Undated, so that equal episodes are equal files.
            member.compress_type = zipfile.ZIP_DEFLATED if name == _LINES else zipfile.ZIP_STORED
            with source.open("rb") as content, archive.open(member, "w", force_zip64=True) as out:
                shutil.copyfileobj(content, out)


def read_annotations(file: Path) -> Iterator[Annotation]:
    """Yield each frame's annotation. Damage raises ``ValueError``."""
    index = 0
    try:
        with zipfile.ZipFile(file) as archive:
            for annotation in _annotations_in(archive):
                yield annotation
                index += 1
    except _DAMAGE as error:
        raise ValueError(
            f"{file} cannot be read from frame {index} on: {cause_of(error)}"
        ) from error


def _annotations_in(archive: zipfile.ZipFile) -> Iterator[Annotation]:
    # zipfile unpacks the other methods without a bound on memory.
    methods = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
    if any(member.compress_type not in methods for member in archive.infolist()):
        raise ValueError("it is compressed by another method than deflate")
    # zipfile checks a member at its end, which is too late for those who used its start.
    for entry in archive.infolist():
        with archive.open(entry) as content:
            while content.read(_CHECKED_BYTES_AT_ONCE):
                pass
    images: IO[bytes] = archive.open(_IMAGES) if _IMAGES in archive.namelist() else io.BytesIO()

    def load(stored: int | str, modes: tuple[str, ...] = ("L", "1")) -> np.ndarray:
        if isinstance(stored, int):
            return _decoded(images.read(stored), modes)
        with archive.open(stored) as member:
            return _decoded(member.read(_MAX_PNG_BYTES), modes)

    goal, view, mask = None, None, None
    with images, archive.open(_LINES) as lines:
        for index, text in enumerate(iter(lambda: lines.readline(MAX_LINE_BYTES), b"")):
            if len(text) >= MAX_LINE_BYTES:
                raise ValueError(f"a line is over the limit of {MAX_LINE_BYTES:,} bytes")
            line = _Line.model_validate(fields := parse_object(text.decode()))
            if misplaced := fields["info"].keys() & {"target_mask", "instances"}:
                raise ValueError(f"its {min(misplaced)} is not an image")
            masks = {key: load(stored) for key, stored in line.masks.items()}
            view = load(line.goal_view, ("RGB",)) if line.goal_view else view
            mask = load(line.goal_mask) if line.goal_mask else mask
            if view is None or mask is None:
                raise ValueError("its first line has no goal")
            if not goal or line.goal_view or line.goal_mask or line.interaction != goal.interaction:
                goal = _goal(view, mask, line.interaction)
            yield Annotation(index, line.reward, fields["info"] | masks, goal, line.frame_crc32)


def json_part(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of the entries that JSON can hold, with numpy's values as plain ones."""
    kept = {}
    for key, value in values.items():
        with contextlib.suppress(TypeError, ValueError):
            kept[str(key)] = json.loads(json.dumps(value, default=_plain))
    return kept


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic) and value.size <= _MAX_LISTED_VALUES:
        return value.tolist()
    if isinstance(value, Path):
        return str(value)
    raise TypeError(f"JSON cannot hold a {type(value).__name__}.")


def _is_mask(value: Any) -> bool:
    is_image = isinstance(value, np.ndarray) and value.ndim == 2 and value.size > 0
    return is_image and value.dtype in (np.uint8, np.bool_) and max(value.shape) <= MAX_SIDE_PIXELS


def _decoded(png: bytes, modes: tuple[str, ...]) -> np.ndarray:
    with Image.open(io.BytesIO(png), formats=["PNG"]) as image:
        if max(image.size) > MAX_SIDE_PIXELS:
            raise ValueError(f"an image is over the limit of {MAX_SIDE_PIXELS:,} pixels a side")
        if image.mode not in modes:
            raise ValueError(f"an image's colours are {image.mode}, not {modes[0]}")
        return np.array(image)


def _goal(view: np.ndarray, mask: np.ndarray, interaction: Interaction) -> Goal:
    goal = Goal(view, mask, Interaction.NONE)
    # A tracker that has lost its object shows an empty mask, which no user may ask for.
    object.__setattr__(goal, "interaction", interaction)
    return goal
