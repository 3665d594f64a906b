"""The latest scenes, kept as pixels on the device."""

from __future__ import annotations

from collections import deque
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
import torch

from envwrappers.codec import CAMERA_BINS
from envwrappers.goals import Interaction
from policies.rocket2.fusion import FusionVision
from policies.rocket2.network import ACTION_VECTOR_SIZE, action_vector
from policies.rocket2.training.general.store import (
    PlayedScene,
    Scene,
    objects_labelled,
    teacher_classes,
)
from policies.rocket2.training.mirroring import mirrored_classes, mirrored_vectors

# What the host needs of a picture, to draw batches.
_ROW = np.dtype([("slot", int), ("visible", bool), ("teacher", np.int16, (len(Interaction), 2))])
_MOVES_ONLY_THE_CAMERA = 1  # A class of the buttons.


class PackedScene(NamedTuple):
    """A scene as a worker sends it. ``arrays`` has a row for each picture, as in a ``Store``."""

    scene: Scene
    arrays: dict[str, np.ndarray]


def packed(scene: PlayedScene, vision: FusionVision) -> PackedScene:
    pictures = scene.pictures
    numbers, renumbered = scene.chief_objects(objects_labelled(vision)), np.zeros(2**16, np.uint8)
    renumbered[numbers] = 1 + np.arange(len(numbers))
    exactly = cv2.INTER_NEAREST_EXACT
    objects = [
        cv2.resize(renumbered.take(each.instances), vision.image_size, interpolation=exactly)
        for each in pictures
    ]
    rows = np.zeros(len(pictures), _ROW)
    rows["visible"] = [(each == 1).any() for each in objects]
    rows["teacher"] = teacher_classes(pictures)
    previous = np.stack([action_vector(each.previous_action) for each in pictures])
    unknown = np.full((*vision.grid_size[::-1], 4), np.nan)
    arrays = {
        "views": np.stack([each.view for each in pictures]),
        "objects": np.stack(objects),
        "points": np.array([unknown if x.points is None else x.points for x in pictures], "f4"),
        "teacher": np.stack([rows["teacher"], _teacher_in_a_mirror(rows)], axis=1),
        "previous_actions": np.stack([previous, mirrored_vectors(previous)], axis=1),
    }
    return PackedScene(scene.with_rows(rows), arrays)


def _teacher_in_a_mirror(rows: np.ndarray) -> np.ndarray:
    """In either world it searches for a target that is out of sight by turning right."""
    classes = rows["teacher"]
    buttons, camera = np.moveaxis(classes, -1, 0)
    spins = (buttons == _MOVES_ONLY_THE_CAMERA) & (camera % CAMERA_BINS == CAMERA_BINS - 1)
    stays = (buttons < 0) | (spins & ~rows["visible"][:, None])
    return np.where(stays[..., None], classes, mirrored_classes(classes.clip(0))).astype(np.int16)


class Store:
    """A ring of pictures. A new scene takes the slots of the oldest.

    Attributes:
        objects: (slot, height, width); 0 is no object, and 1 the target.
        teacher: (slot, 2, interaction, 2). The second axis is as played, and in a mirror; so is
            that of ``previous_actions``.
        written: how many pictures it has been given.
    """

    def __init__(self, vision: FusionVision, pictures: int, device: torch.device) -> None:
        def slots(dtype: torch.dtype, *shape: int) -> torch.Tensor:
            return torch.zeros(pictures, *shape, dtype=dtype, device=device)

        self.views = slots(torch.uint8, *vision.image_size[::-1], 3)
        self.objects = slots(torch.uint8, *vision.image_size[::-1])
        self.points = slots(torch.float32, *vision.grid_size[::-1], 4)
        self.teacher = slots(torch.int16, 2, len(Interaction), 2)
        self.previous_actions = slots(torch.float32, 2, ACTION_VECTOR_SIZE)
        self.tours, self.episodes = deque[Scene](), deque[Scene]()
        self.written = self._next_slot = 0

    def add(self, new: PackedScene) -> None:
        count = len(rows := new.scene.rows.copy())
        if self._next_slot + count > len(self.views):
            self._free(len(self.views))
            self._next_slot = 0
        self._free(end := self._next_slot + count)
        rows["slot"] = np.arange(self._next_slot, end)
        for name, array in new.arrays.items():
            getattr(self, name)[self._next_slot : end].copy_(torch.from_numpy(array))
        scenes = self.episodes if new.scene.is_episode else self.tours
        scenes.append(replace(new.scene, rows=rows))
        self._next_slot, self.written = end, self.written + count

    def _free(self, end: int) -> None:
        for scenes in (self.tours, self.episodes):
            while scenes and self._next_slot <= scenes[0].rows["slot"][0] < end:
                scenes.popleft()
