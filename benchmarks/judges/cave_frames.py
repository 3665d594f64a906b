"""Reads pictures that a user has sorted into ``cave/`` and ``outside/``."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from benchmarks.judges.cave import pooled_crop
from benchmarks.judges.cave_examples import Examples
from envwrappers.runtime.progress import track

_IN_CAVE_BY_FOLDER = {"cave": True, "outside": False}


@dataclass(frozen=True)
class LabelledFrames:
    """A folder with whole frames, as pictures, in and below ``cave/`` and ``outside/``."""

    folder: str | Path

    def read(self, most_per_class: int | None = None) -> list[Examples]:
        """Return each picture as an episode of its own. Other files are skipped with a warning."""
        root = Path(self.folder).expanduser()
        if not root.is_dir():
            raise ValueError(f"{root} is not a folder. Name the one that holds cave/ and outside/.")
        examples = []
        for name, in_cave in _IN_CAVE_BY_FOLDER.items():
            files = _visible_files(root, name)[:most_per_class]
            read = map(_read_crop, track(files, f"Reading {name}/"))
            crops = [crop for crop in read if crop is not None]
            if not crops:
                raise ValueError(f"{root / name} is missing or holds no picture.")
            examples += [Examples(crop[None], np.array([in_cave])) for crop in crops]
        return examples


def _visible_files(root: Path, class_name: str) -> list[Path]:
    return sorted(
        file
        for folder in root.iterdir()
        if folder.name.lower() == class_name
        for file in folder.rglob("*")
        if file.is_file() and not any(part.startswith(".") for part in file.relative_to(root).parts)
    )


def _read_crop(file: Path) -> np.ndarray | None:
    # imread would fill in the lost part of a truncated JPEG, and misread some names on Windows.
    content = np.fromfile(file, np.uint8)
    picture = cv2.imdecode(content, cv2.IMREAD_COLOR) if content.size else None
    if picture is None:
        warnings.warn(f"{file} is damaged or not a picture, and is skipped.", stacklevel=2)
        return None
    return pooled_crop(cv2.cvtColor(picture, cv2.COLOR_BGR2RGB))
