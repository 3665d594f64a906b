"""Streams one demonstration into an HDF5 file, laid out as a Minari episode.

Minari's own writer wants the episode in memory, and stores images either raw or as JPEG.
"""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import h5py
import numpy as np

from envwrappers.actions import BUTTONS
from envwrappers.demos.annotations import Annotation
from envwrappers.demos.demo import Demo
from envwrappers.demos.hdf5_file import Reserve, writing_hdf5
from envwrappers.demos.playback import Playback
from envwrappers.demos.problems import OnProblem
from envwrappers.demos.survey import annotations_problem
from envwrappers.goals import Goal, resize_mask

_POSE_KEYS = ("x", "y", "z", "pitch", "yaw")
_NUMBERS_HELD = 1024  # Of each column. One write per number would take longer than the images.


def write_episode(
    demo: Demo, file: Path, size: tuple[int, int], with_goals: bool, on_problem: OnProblem
) -> None:
    """Write a group for each unbroken run of steps, with frames of (width, height).

    The first is ``episode``, and the names of any others sort after it.
    """
    notes = _annotations(demo, size, on_problem)
    note = first_note = next(notes)

    def observed(frame: np.ndarray, note: Annotation) -> dict[str, Any]:
        row = {"observations/pov": _fitted(frame, size)}
        return row | _annotated(note, first_note, size) if with_goals else row

    transitions = enumerate(Playback(demo).transitions(on_problem))
    runs = itertools.groupby(transitions, key=lambda each: each[1][0].index - each[0])
    with writing_hdf5(file) as (root, reserve):
        for number, (_, run) in enumerate(runs):
            episode = root.create_group(f"episode-{number:09d}" if number else "episode")
            table, steps = _Table(episode, reserve), 0
            for _, (step, following) in run:
                while note.index < step.index:
                    note = next(notes)
                table.append(observed(step.frame, note))
                note, steps = next(notes), steps + 1
                table.append({f"actions/{name}": np.int64(step.action[name]) for name in BUTTONS})
                camera = step.action["camera"].astype(np.float32)
                table.append({"actions/camera": camera, "rewards": np.float64(note.reward)})
                # Minari wants the observation after the last action too; a cut video has none.
                last_frame = step.frame if following is None else following
            table.append(observed(last_frame, note))
            table.flush()
            reserve(2 * steps + len(repr(demo.metadata)))
            _write_ending(episode, demo, steps, step.index + 1 == demo.metadata.get("steps"))


def _annotations(demo: Demo, size: tuple[int, int], on_problem: OnProblem) -> Iterator[Annotation]:
    """Yield the demonstration's annotations, then blank ones for ever."""
    due = 0
    try:
        for note in demo.annotations():
            due += 1
            yield note
    except ValueError as error:
        on_problem(annotations_problem(demo, error))
    no_goal = Goal.none(*size)
    yield from (Annotation(index, 0.0, {}, no_goal) for index in itertools.count(due))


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


def _write_ending(episode: h5py.Group, demo: Demo, steps: int, is_the_end: bool) -> None:
    known = demo.metadata | {"name": demo.name, "success": demo.success}
    is_last = np.arange(steps) == steps - 1
    terminated = bool(known.get("terminated")) and is_the_end
    episode["terminations"] = is_last & terminated
    episode["truncations"] = is_last & (not terminated)
    episode.attrs["total_steps"] = steps
    for key in ("name", "seed", "task", "success"):
        if (value := known.get(key)) is not None:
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
