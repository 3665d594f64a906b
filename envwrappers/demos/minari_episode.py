"""Streams one demonstration into an HDF5 file, laid out as a Minari episode.

Minari's own writer wants the episode in memory, and stores images either raw or as JPEG.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import h5py
import numpy as np

from envwrappers.actions import BUTTONS
from envwrappers.demos.annotations import Annotation
from envwrappers.demos.demo import Demo, pair_steps
from envwrappers.demos.hdf5_file import Reserve, writing_hdf5
from envwrappers.demos.problems import OnProblem
from envwrappers.demos.survey import annotations_problem
from envwrappers.goals import Goal, resize_mask

_POSE_KEYS = ("x", "y", "z", "pitch", "yaw")
_NUMBERS_HELD = 1024  # Of each column. One write per number would take longer than the images.


def write_episode(
    demo: Demo, file: Path, size: tuple[int, int], with_goals: bool, on_problem: OnProblem
) -> None:
    """Write the group ``episode``, with frames of (width, height), unless there is no step."""
    notes = _annotations(demo, size, on_problem)
    first_note = next(notes)

    def observed(frame: np.ndarray, note: Annotation) -> dict[str, Any]:
        row = {"observations/pov": _fitted(frame, size)}
        return row | _annotated(note, first_note, size) if with_goals else row

    with writing_hdf5(file) as (root, reserve), contextlib.closing(demo.frames()) as frames:
        table = _Table(root.create_group("episode"), reserve)
        step, note = None, first_note
        for step in pair_steps(demo, frames, on_problem):
            table.append(observed(step.frame, note))
            note = next(notes)
            table.append({f"actions/{name}": np.int64(step.action[name]) for name in BUTTONS})
            camera = step.action["camera"].astype(np.float32)
            table.append({"actions/camera": camera, "rewards": np.float64(note.reward)})
        if step is None:
            del root["episode"]
            return
        # Minari wants the observation after the last action too; a cut video has none.
        table.append(observed(next(frames, step.frame), note))
        table.flush()
        reserve(2 * step.index + len(repr(demo.metadata)))
        _write_ending(root["episode"], demo, step.index + 1)


def _annotations(demo: Demo, size: tuple[int, int], on_problem: OnProblem) -> Iterator[Annotation]:
    """Yield the demonstration's annotations, then blank ones for ever."""
    try:
        yield from demo.annotations()
    except ValueError as error:
        on_problem(annotations_problem(demo, error))
    blank = Annotation(-1, 0.0, {}, Goal.none(*size))
    while True:
        yield blank


def _annotated(note: Annotation, first: Annotation, size: tuple[int, int]) -> dict[str, Any]:
    """Return a frame's goal and infos. The first frame decides which infos the episode has."""
    row = {
        "observations/goal_view": _fitted(note.goal.view, size),
        "observations/goal_mask": _fitted_mask(note.goal.mask, size),
        "observations/interaction": np.int64(note.goal.interaction),
        "infos/success": np.bool_(note.info.get("success", False)),
        "infos/events": np.array(json.dumps(note.info.get("events", [])), h5py.string_dtype()),
    }
    if "pose" in first.info:
        pose = note.info.get("pose", {})
        row |= {f"infos/pose/{key}": np.float64(pose.get(key, np.nan)) for key in _POSE_KEYS}
    if "target_mask" in first.info:
        mask = note.info.get("target_mask", np.zeros(size[::-1], np.uint8))
        row["infos/target_mask"] = _fitted_mask(mask, size)
    if "instances" in first.info:
        labels = note.info.get("instances", np.zeros(size[::-1], np.uint8))
        row["infos/instances"] = cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST_EXACT)
    return row


def _fitted(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def _fitted_mask(mask: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return mask if mask.shape == size[::-1] else resize_mask(mask, *size)


def _write_ending(episode: h5py.Group, demo: Demo, steps: int) -> None:
    known = demo.metadata
    is_last = np.arange(steps) == steps - 1
    terminated = bool(known.get("terminated")) and known.get("steps") == steps
    episode["terminations"] = is_last & terminated
    episode["truncations"] = is_last & (not terminated)
    episode.attrs["total_steps"] = steps
    for key in ("name", "seed", "task", "success"):
        if (value := demo.name if key == "name" else known.get(key)) is not None:
            episode.attrs[key] = _storable(value)


def _storable(value: str | int) -> str | int:
    """HDF5's integers have 64 bits, and its text is UTF-8 without a NUL."""
    if isinstance(value, int) and value.bit_length() < 64:
        return value
    return str(value).encode(errors="replace").decode().replace("\0", "?")


class _Table:
    """Data sets that grow by a row at a time, compressed without loss."""

    def __init__(self, group: h5py.Group, reserve: Reserve) -> None:
        self._group = group
        self._reserve = reserve
        self._held: dict[str, list[np.ndarray]] = {}

    def append(self, row: dict[str, Any]) -> None:
        for name, value in row.items():
            held = self._held.setdefault(name, [])
            held.append(value)
            if len(held) * value.size >= _NUMBERS_HELD:
                self._write(name)

    def flush(self) -> None:
        for name in list(self._held):
            self._write(name)

    def _write(self, name: str) -> None:
        held = self._held.pop(name)
        rows = np.stack(held)
        self._reserve(rows.nbytes + (sum(map(len, rows)) if rows.dtype == object else 0))
        if name not in self._group:
            self._group.create_dataset(
                name,
                shape=(0, *rows.shape[1:]),
                dtype=held[0].dtype,
                maxshape=(None, *rows.shape[1:]),
                chunks=rows.shape,
                compression="gzip",
                compression_opts=1,
            )
        column = self._group[name]
        column.resize(len(column) + len(rows), axis=0)
        column[-len(rows) :] = rows
