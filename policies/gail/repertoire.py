"""The classes that GAIL chooses among: those of VPT's 8,641 and 121 that the demonstrations use."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from envwrappers.actions import Action
from envwrappers.codec import STILL_CAMERA_INDEX, encode_action


@dataclass(frozen=True)
class Repertoire:
    """Sorted class numbers. A *choice* is a pair of positions in the two arrays."""

    buttons: np.ndarray
    cameras: np.ndarray

    @classmethod
    def of(cls, actions: Iterable[Action]) -> Self:
        pairs = {encode_action(action) for action in actions}
        if not pairs:
            raise ValueError("The demonstrations hold no readable action.")
        buttons, cameras = (np.unique(column) for column in zip(*pairs, strict=True))
        moves = cameras[cameras != STILL_CAMERA_INDEX]  # The button class says when it is still.
        return cls(buttons, moves if len(moves) else cameras)

    @property
    def moves_camera(self) -> np.ndarray:
        """Whether each button class lets the camera move, which is its last digit."""
        return self.buttons % 2 == 1

    def choices(self, classes: np.ndarray) -> np.ndarray:
        """Undo ``classes``. A still camera gets the first choice, which its buttons ignore."""
        buttons, cameras = classes[..., 0], classes[..., 1]
        moves = (cameras != STILL_CAMERA_INDEX) * self.cameras.searchsorted(cameras)
        return np.stack([self.buttons.searchsorted(buttons), moves], axis=-1)

    def classes(self, choices: np.ndarray) -> np.ndarray:
        """Turn choices, (..., 2), into the classes that a recording of them would read as."""
        button, camera = choices[..., 0], choices[..., 1]
        cameras = np.where(self.moves_camera[button], self.cameras[camera], STILL_CAMERA_INDEX)
        return np.stack([self.buttons[button], cameras], axis=-1)
