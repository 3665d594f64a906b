"""Pairs the pictures of some scenes, for all at once and with no value read from the device."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from policies.rocket2.training.objective import Labels

#: The goal views among a scene's pictures. They come first.
VIEWS = 2
#: Share of the labels that are for any interaction which the target allows, played or not.
ANY_VERB_SHARE = 0.5

_SAME_PICTURE_SHARE = 0.06
_SHOWN_ODDS = 3.0  # Of a picture that shows the object, against one that does not.

#: Returns numbers from 0 to 1, in a given shape.
Uniform = Callable[[tuple[int, ...]], Tensor]


class Pictures(NamedTuple):
    """As many pictures of each scene. Leading axes are (scene, picture); object 0 is the target.

    Attributes:
        features: (..., patch, channel).
        views: uint8 (..., height, width, 3), or empty if only the ViT reads them.
        masks: (..., object, row, column).
        teacher: (..., interaction, 2), which is -1 where no action is known.
        points: (..., patch, 4), as a ``Sight``'s, if any scene is a tour.
    """

    features: Tensor
    views: Tensor
    masks: Tensor
    places: Tensor
    visible: Tensor
    teacher: Tensor
    points: Tensor | None = None


@dataclass(frozen=True)
class Pairs:
    """Pairs of pictures, of which one is the goal view.

    Attributes:
        goals: (pair,) indices into all the pictures, as are ``frames``.
        acts: (pair, 1); the pair's object is the teacher's, so its action counts.
    """

    pictures: Pictures
    goals: Tensor
    frames: Tensor
    goal_masks: Tensor
    verbs: Tensor
    acts: Tensor
    labels: Labels


def pairs_in(pictures: Pictures, verbs: Tensor, other_pairs: int, uniform: Uniform) -> Pairs:
    """Return a pair for each frame with its scene's target, and more with any object.

    Args:
        verbs: (scene,) the interaction that was played.
    """

    def drawn(odds: Tensor) -> Tensor:
        """Choose along the last axis. Of exponential waits at these rates, take the first."""
        return (odds / -uniform(odds.shape).clamp(1e-7, 1 - 1e-7).log()).argmax(-1)

    visible = pictures.visible.float()
    scenes, count, _ = visible.shape
    numbers = torch.arange(count, device=visible.device)
    own_frames = numbers[VIEWS:].expand(scenes, -1)
    others = drawn(visible.sum(1, keepdim=True).square().expand(-1, other_pairs, -1))
    objects = torch.cat([torch.zeros_like(own_frames), others], dim=1)
    shown = visible.mT.take_along_dim(objects[..., None], dim=1)
    other_frames = drawn(1 + (_SHOWN_ODDS - 1) * shown[:, count - VIEWS :])
    frames = torch.cat([own_frames, other_frames], dim=1)
    same_odds = _SAME_PICTURE_SHARE * shown.sum(-1, keepdim=True)
    goals = drawn(shown * torch.where(frames[..., None] == numbers, same_odds, 1))
    possible = (pictures.teacher[..., 0] >= 0).any(1, keepdim=True).expand(*objects.shape, -1)
    is_any = uniform(objects.shape) < ANY_VERB_SHARE * possible.any(-1)
    verbs = torch.where(is_any, drawn(possible.float()), verbs[:, None])

    firsts = count * torch.arange(scenes, device=visible.device)[:, None]
    goals, frames, objects, verbs = (
        x.flatten() for x in (firsts + goals, firsts + frames, objects, verbs)
    )
    actions = pictures.teacher.flatten(0, 1)[frames, verbs].long()
    labelled = (
        x.flatten(0, 1)[frames, objects]
        for x in (pictures.visible, pictures.places, pictures.masks)
    )
    return Pairs(
        pictures,
        goals,
        frames,
        goal_masks=pictures.masks.flatten(0, 1)[goals, objects],
        verbs=verbs,
        acts=((objects == 0) & (actions[:, 0] >= 0))[:, None],
        labels=Labels(*(x[:, None] for x in (actions.clamp(min=0), *labelled))),
    )
