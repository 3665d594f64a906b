"""The side file for what BASALT's format lacks at each frame: goal, reward and ``info``.

It is a zip of ``frames.jsonl``, with a line for each frame, and the PNG images that those name.
"""

from __future__ import annotations

import contextlib
import io
import json
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from envwrappers.base import Info, Observation
from envwrappers.goals import Goal, Interaction

_LINES = "frames.jsonl"
_MAX_LISTED_VALUES = 1024
_MAX_LINE_BYTES = 16 * 2**20
# A flipped bit can make zipfile see a password or an unknown method, and Pillow a huge image.
_DAMAGE = (
    *(OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error),
    *(SyntaxError, Image.DecompressionBombError),
    *(ValueError, KeyError, TypeError, AttributeError),
)


@dataclass(frozen=True, eq=False)
class Annotation:
    """What the environment returned together with one frame.

    Attributes:
        index: the frame's number. Frame 0 is the reset's, and frame i + 1 follows action i.
        reward: for the action before this frame; 0 at the reset.
        info: such as ``pose``, ``events``, ``success`` and ``target_mask``.
        goal: the observation's. It is the same object for as long as it does not change.
    """

    index: int
    reward: float
    info: Info
    goal: Goal


class AnnotationWriter:
    """Streams an episode's annotations to disk. A goal's images are stored when they change."""

    def __init__(self, file: Path) -> None:
        self._archive = zipfile.ZipFile(file, "w")
        # A zip takes one member at a time, so the lines wait outside until the images are in.
        self._lines = tempfile.TemporaryFile(dir=file.parent)  # noqa: SIM115
        self._index = 0
        self._goal_images: dict[str, np.ndarray] = {}

    def add(self, obs: Observation, reward: float, info: Info) -> None:
        images = {key: value for key, value in info.items() if _is_mask(value)}
        line: dict[str, Any] = {
            "reward": reward,
            "interaction": int(obs["interaction"]),
            "info": json_part({key: info[key] for key in info if key not in images}),
            "masks": {
                key: self._store(f"mask{number}", image)
                for number, (key, image) in enumerate(images.items())
            },
        }
        for key in ("goal_view", "goal_mask"):
            if key not in self._goal_images or not np.array_equal(obs[key], self._goal_images[key]):
                self._goal_images[key] = np.array(obs[key])
                line[key] = self._store(key, obs[key])
        self._lines.write(json.dumps(line).encode() + b"\n")
        self._index += 1

    def close(self) -> None:
        member = zipfile.ZipInfo(_LINES)
        member.compress_type = zipfile.ZIP_DEFLATED
        with self._lines, self._archive, self._archive.open(member, "w", force_zip64=True) as out:
            self._lines.seek(0)
            shutil.copyfileobj(self._lines, out)

    def discard(self) -> None:
        with contextlib.suppress(OSError), contextlib.closing(self._lines):
            self._archive.close()

    def _store(self, folder: str, pixels: np.ndarray) -> str:
        name, encoded = f"{folder}/{self._index:06d}.png", io.BytesIO()
        Image.fromarray(pixels).save(encoded, "PNG", compress_level=1)
        self._archive.writestr(zipfile.ZipInfo(name), encoded.getvalue())
        return name


def read_annotations(file: Path) -> Iterator[Annotation]:
    """Yield each frame's annotation. Damage raises ``ValueError``."""
    index = 0
    try:
        with zipfile.ZipFile(file) as archive, archive.open(_LINES) as lines:
            parts: dict[str, Any] = {}
            while text := lines.readline(_MAX_LINE_BYTES):
                line = json.loads(text)
                new = {key: _load(archive, line[key]) for key in line if key.startswith("goal_")}
                if new or line["interaction"] != parts["interaction"]:
                    parts |= {**new, "interaction": line["interaction"]}
                    goal = _goal(**parts)
                masks = {key: _load(archive, name) for key, name in line["masks"].items()}
                yield Annotation(index, line["reward"], line["info"] | masks, goal)
                index += 1
    except _DAMAGE as error:
        raise ValueError(f"{file} cannot be read from frame {index} on: {error}") from error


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
    return is_image and value.dtype in (np.uint8, np.bool_)


def _load(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as member, Image.open(member, formats=["PNG"]) as image:
        return np.array(image)


def _goal(goal_view: np.ndarray, goal_mask: np.ndarray, interaction: int) -> Goal:
    goal = Goal(goal_view, goal_mask, Interaction.NONE)
    # A tracker that has lost its object shows an empty mask, which no user may ask for.
    object.__setattr__(goal, "interaction", Interaction(interaction))
    return goal
