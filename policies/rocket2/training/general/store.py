"""Played scenes on disk, as the network takes them. A missing round is played again."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from envwrappers.actions import Action, noop_action
from envwrappers.codec import encode_action
from envwrappers.goals import Interaction
from policies.rocket2.fusion import FusionVision
from policies.rocket2.network import ACTION_VECTOR_SIZE, action_vector
from policies.rocket2.training.replay import place_of
from policies.training.cache import read_entry, write_entry

#: Labelled in each scene: the target, then what else shows in most views. Any can be a goal.
OBJECTS = 8
#: The places of a recording's frame that has no mask, and so counts only for cloning.
UNLABELLED = -1

_MIN_OTHER_OBJECT_PIXELS = 12
_SCENE = np.dtype(
    [
        *((name, int) for name in ("first_row", "views", "steps", "verb")),
        ("is_episode", bool),
        ("learner_won", np.int8),  # -1 where the teacher played.
        ("world", "U16"),
    ]
)


@dataclass
class Picture:
    """A goal view, or a frame with the teacher's action for each interaction.

    ``view`` is the pixels at the network's size, and ``features`` what the frozen ViT makes of it.
    """

    pixels: np.ndarray
    view: np.ndarray
    features: Tensor
    instances: np.ndarray
    previous_action: Action = field(default_factory=noop_action)
    teacher: dict[Interaction, Action] = field(default_factory=dict)
    points: np.ndarray | None = None


@dataclass
class PlayedScene:
    """``is_episode`` says that ``frames`` has every step. The first view is the goal's own."""

    world: str
    verb: Interaction
    is_episode: bool
    views: list[Picture]
    frames: list[Picture] = field(default_factory=list)
    learner_won: bool | None = None


@dataclass(frozen=True)
class Scene:
    """A stored scene, whose rows are its goal views and then its frames."""

    rows: np.ndarray
    views: int
    verb: int
    is_episode: bool
    learner_won: int
    world: str


def row_type(vision: FusionVision) -> np.dtype:
    _, tokens, width = vision.view_backbone.pos_embed.shape
    patches = tokens - 1
    mask_shape = vision.resize_mask(np.ones((1, 1), np.uint8)).shape
    # The release's masks are as large as its pictures, and so only the target's is kept.
    objects = OBJECTS if vision.similarity is not None else 1
    return np.dtype(
        [
            ("features", np.int8, (patches, width)),
            ("feature_steps", np.float32, (patches, 1)),
            ("view", np.uint8, (*vision.image_size[::-1], 3) if vision.reads_pixels else 0),
            ("masks", np.float16, (objects, *mask_shape)),
            ("places", np.float32, (objects, 6)),
            ("visible", bool, (objects,)),
            ("points", np.float32, (patches, 4)),  # As a ``Sight``'s.
            ("previous_action", np.float32, ACTION_VECTOR_SIZE),
            ("teacher", np.int16, (len(Interaction), 2)),  # -1 where it is not possible.
        ]
    )


def stored(scene: PlayedScene, vision: FusionVision) -> Scene:
    pictures = [*scene.views, *scene.frames]
    features = torch.stack([each.features for each in pictures]).float()
    steps = features.abs().amax(-1, keepdim=True).clamp(min=1e-3) / 127
    rows = np.zeros(len(pictures), row_type(vision))
    rows["features"], rows["feature_steps"] = (features / steps).round().numpy(), steps.numpy()
    rows["teacher"] = -1
    shown = [_numbers_shown(each.instances) for each in pictures]
    # The first frames and the goal views differ most, so they count most.
    numbers, counts = np.unique(
        np.concatenate(shown[:: 1 + len(shown) // 12] + shown[:4]), return_counts=True
    )
    others = numbers[np.argsort(-counts, kind="stable")]
    for row, picture in zip(rows, pictures, strict=True):
        for index, number in enumerate([1, *others[others != 1]][: len(row["visible"])]):
            mask = (picture.instances == number).view(np.uint8)
            if mask.any():
                row["masks"][index], row["places"][index] = vision.resize_mask(mask), place_of(mask)
                row["visible"][index] = True
        if vision.reads_pixels:
            row["view"] = picture.view
        row["points"] = np.nan if picture.points is None else picture.points.reshape(-1, 4)
        row["previous_action"] = action_vector(picture.previous_action)
        for verb, action in picture.teacher.items():
            row["teacher"][verb] = encode_action(action)
    won = -1 if scene.learner_won is None else int(scene.learner_won)
    return Scene(rows, len(scene.views), scene.verb, scene.is_episode, won, scene.world)


def inputs_of(rows: np.ndarray, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return what ``vision.adapt`` takes."""
    codes, steps, views = (
        torch.from_numpy(rows[name].copy()).to(device)
        for name in ("features", "feature_steps", "view")
    )
    return codes * steps, views


def _numbers_shown(instances: np.ndarray) -> np.ndarray:
    numbers, counts = np.unique(instances[instances > 0], return_counts=True)
    return numbers[counts >= _MIN_OTHER_OBJECT_PIXELS]


def write_round(folder: Path, scenes: Iterable[Scene]) -> None:
    def chunks() -> Iterator[dict[str, np.ndarray]]:
        first, index = 0, []
        for x in scenes:
            steps = len(x.rows) - x.views
            index.append((first, x.views, steps, x.verb, x.is_episode, x.learner_won, x.world))
            first += len(x.rows)
            yield {"rows": x.rows}
        yield {"scenes": np.array(index, _SCENE)}

    write_entry(folder, chunks())


def read_round(folder: Path) -> list[Scene]:
    entry = read_entry(folder)
    return [
        Scene(entry["rows"][first : first + views + steps], views, *rest)
        for first, views, steps, *rest in entry["scenes"].tolist()
    ]
