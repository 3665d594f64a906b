"""Collected episodes as the cache holds them, and batches of clips drawn from them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from envwrappers.tasks import LANDMARK_OFFSET
from policies.rocket2.network import EMBEDDED_BUTTONS
from policies.rocket2.pointer import PointerVision
from policies.rocket2.training.mirroring import mirrored_classes, mirrored_vectors
from policies.training.cache import read_entry, write_entry

#: Objects labelled in each image: the target, then its look-alikes.
OBJECTS = 3
GOAL_VIEWS_PER_CLIP = 2

_EPISODE = np.dtype([("first_row", int), ("views", int), ("steps", int), ("interaction", int)])
_IMAGES_PER_PASS = 8
_NO_GOAL_SHARE = 0.03
_EARLIER_FRAME_GOAL_SHARE = 0.12
_FIRST_FRAME_GOAL_SHARE = 0.2


def labelled_image(vision: PointerVision, image: np.ndarray, instances: np.ndarray) -> np.ndarray:
    """Return a row: an image as the network takes it, and where each object lies in it."""
    (width, height), (columns, rows) = vision.image_size, vision.grid_size
    row = np.zeros(
        (),
        [
            ("image", np.uint8, (height, width, 3)),
            ("coverage", np.float32, (OBJECTS, rows, columns)),
            ("landmarks", np.float32, (OBJECTS, rows, columns)),
            ("place", np.float32, (OBJECTS, 6)),  # x, y, left, top, right, bottom.
            ("previous_action", np.float32, len(EMBEDDED_BUTTONS) + 2),
            ("teacher_action", np.int64, 2),
        ],
    )
    row["image"] = vision.resize_view(image)
    for index in range(OBJECTS):
        row["landmarks"][index] = vision.resize_mask(instances == index + 1 + LANDMARK_OFFSET)
        mask = (instances == index + 1).view(np.uint8)
        if mask.any():
            row["place"][index] = place_of(mask)
            row["coverage"][index] = vision.resize_mask(mask)
    return row


def place_of(mask: np.ndarray) -> np.ndarray:
    """Return a 0/1 uint8 mask's (x, y, left, top, right, bottom) as fractions; zeros if empty."""
    left, top, width, height = cv2.boundingRect(mask)
    if not width:
        return np.zeros(6)
    moments = cv2.moments(mask[top : top + height, left : left + width])
    x = left + moments["m10"] / moments["m00"] + 0.5
    y = top + moments["m01"] / moments["m00"] + 0.5
    return np.divide((x, y, left, top, left + width, top + height), mask.shape[::-1] * 3)


def mirrored(rows: np.ndarray) -> np.ndarray:
    """Return ``labelled_image`` rows as they would be in the mirror image of their scene.

    That doubles the scenes at no cost.
    """
    flipped = rows.copy()
    flipped["image"] = rows["image"][..., ::-1, :]
    for name in ("coverage", "landmarks"):
        flipped[name] = rows[name][..., ::-1]
    flipped["place"][..., [0, 2, 4]] = 1 - rows["place"][..., [0, 4, 2]]
    flipped["previous_action"] = mirrored_vectors(rows["previous_action"])
    flipped["teacher_action"] = mirrored_classes(rows["teacher_action"])
    return flipped


@dataclass
class Episode:
    """Rows for several goal views of one scene, and a row for each step played in it.

    Attributes:
        learner_won: None where a teacher played.
    """

    interaction: int
    views: list[np.ndarray]
    steps: list[np.ndarray]
    learner_won: bool | None = None


def write_round(
    folder: Path,
    episodes: Sequence[Episode],
    encode: Callable[[np.ndarray], np.ndarray] | None = None,
) -> None:
    """Write every row, and last a black one, which is the view of no goal.

    Args:
        encode: turns a few images into what is stored in their place.
    """
    index = np.zeros(len(episodes), _EPISODE)
    rows: list[np.ndarray] = []
    for number, episode in enumerate(episodes):
        index[number] = (len(rows), len(episode.views), len(episode.steps), episode.interaction)
        rows += [*episode.views, *episode.steps]
    rows.append(np.zeros_like(rows[0]))
    arrays = {"episodes": index, "rows": _encoded(rows, encode) if encode else np.array(rows)}
    if wins := [each.learner_won for each in episodes if each.learner_won is not None]:
        arrays["wins"] = np.array(wins)
    write_entry(folder, [arrays])


def learner_success(folder: Path) -> float | None:
    """Return the learner's success rate in a round, if it played."""
    wins = read_entry(folder).get("wins")
    return None if wins is None else wins.mean().item()


def _encoded(rows: Sequence[np.ndarray], encode: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    sample = encode(rows[0]["image"][None].copy())[0]
    _, *labels = rows[0].dtype.descr
    stored = np.empty(len(rows), [("image", sample.dtype, sample.shape), *labels])
    for first in range(0, len(rows), _IMAGES_PER_PASS):
        part = slice(first, first + _IMAGES_PER_PASS)
        some = np.array(rows[part])
        stored["image"][part] = encode(some["image"].copy())
        for name, *_ in labels:
            stored[name][part] = some[name]
    return stored


@dataclass(frozen=True)
class Batch:
    """Clips. Along the image axis come the goal views, then the steps.

    Attributes:
        images: uint8 (clip, image, height, width, 3), or a backbone's outputs for them. The
            policy is given the first goal view.
        coverage: (clip, image, object, rows, columns) share of each cell that an object covers.
        landmarks: the same for the landmark beside each object.
        place: (clip, image, object, 6) centre and box.
        interactions: (clip,).
        previous_actions: (clip, step, 21), as carried out.
        teacher_actions: (clip, step, 2) button and camera classes.
        real: (clip, step), false on padding.
    """

    images: Tensor
    coverage: Tensor
    landmarks: Tensor
    place: Tensor
    interactions: Tensor
    previous_actions: Tensor
    teacher_actions: Tensor
    real: Tensor

    def to(self, device: torch.device, clips: slice = slice(None)) -> Batch:
        return Batch(*(x[clips].to(device) for x in vars(self).values()))


class Replay:
    """Draws clips from some rounds' folders, which it maps into memory."""

    def __init__(self, folders: Sequence[Path]) -> None:
        entries = [read_entry(folder) for folder in folders]
        self._rows = [entry["rows"] for entry in entries]
        indexes = [entry["episodes"] for entry in entries]
        self._episodes = np.concatenate(indexes)
        self._round_of = np.repeat(np.arange(len(indexes)), [len(index) for index in indexes])

    def sample(
        self,
        clips: int,
        steps: int,
        by_scene: bool,
        rng: np.random.Generator,
        mirror_share: float = 0.0,
    ) -> Batch:
        """Draw clips evenly over the steps played or, ``by_scene``, evenly over the scenes."""
        lengths = self._episodes["steps"]
        odds = np.ones(len(lengths)) if by_scene else lengths * np.minimum(lengths / steps, 1) ** 2
        chosen = rng.choice(len(odds), clips, p=odds / odds.sum())
        rows = np.stack([self._clip(number, steps, rng) for number in chosen])
        interactions = self._episodes["interaction"][chosen]
        if mirror_share and rows["image"].dtype == np.uint8:
            # The teachers always search to the right, so a search has no mirror image.
            in_sight = rows["coverage"][:, GOAL_VIEWS_PER_CLIP:, 0].sum(axis=(2, 3)).min(axis=1) > 0
            flipped = in_sight & (rng.random(clips) < mirror_share)
            rows[flipped] = mirrored(rows[flipped])

        # Guidance needs a network that has also acted without a goal.
        goalless = rng.random(clips) < _NO_GOAL_SHARE
        interactions[goalless] = 0
        rows["image"][goalless, :GOAL_VIEWS_PER_CLIP] = self._rows[0][-1]["image"]
        rows["coverage"][goalless] = rows["landmarks"][goalless] = 0

        played = rows[:, GOAL_VIEWS_PER_CLIP:]
        arrays = (
            *(rows[name] for name in ("image", "coverage", "landmarks", "place")),
            interactions,
            *(played[name] for name in ("previous_action", "teacher_action")),
            np.arange(steps) < lengths[chosen, None],
        )
        return Batch(*(torch.from_numpy(np.ascontiguousarray(x)) for x in arrays))

    def _clip(self, number: int, steps: int, rng: np.random.Generator) -> np.ndarray:
        rows = self._rows[self._round_of[number]]
        first_row, views, length, _ = self._episodes[number].tolist()
        first_step = first_row + views
        # Overshooting both ends gives the first look and the last press their full share.
        start = min(max(rng.integers(-steps, length), 0), max(length - steps, 0))
        played = first_step + np.minimum(np.arange(start, start + steps), length - 1)

        goals = first_row + rng.permutation(views)[:GOAL_VIEWS_PER_CLIP]
        draw = rng.random()
        if draw < _FIRST_FRAME_GOAL_SHARE + _EARLIER_FRAME_GOAL_SHARE:
            own_frame = first_step + (
                0 if draw < _FIRST_FRAME_GOAL_SHARE else rng.integers(start + 1)
            )
            if rows["coverage"][own_frame, 0].any():
                goals[0] = own_frame
        return rows[np.concatenate([goals, played])]
