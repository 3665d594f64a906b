"""ROCKET-2's three losses: cloning, cross-view consistency and target visibility.

The release never published the last two. Here consistency is the cross-entropy of the target's
cells plus the L1 error of its centre and box, and visibility is a binary cross-entropy. Both
are taken at the network's output, and also at its memoryless match, for every look-alike and
between every goal view and every other image of the scene. That costs almost nothing, as the
images are already encoded.

Matching has to discover at once that colours matter and which landmark goes with which object,
and by itself it stays near chance for a long time. So consistency also has a term for each.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from policies.blocks.action_heads import cloning_loss
from policies.rocket2.network import Rocket2Network
from policies.rocket2.pointer import CellParts, PointerVision
from policies.rocket2.training.objective import cell_divergence, place_errors, visibility_errors
from policies.rocket2.training.replay import GOAL_VIEWS_PER_CLIP, Batch
from policies.training.distributed import SINGLE_PROCESS, ProcessGroup

_MATCH_WEIGHT = 2.0
_LANDMARK_WEIGHT = 2.0
_LANDMARK_SHARPNESS = 8.0
_VIEWS = GOAL_VIEWS_PER_CLIP

#: Takes values, and how much each counts.
_Mean = Callable[[Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class Losses:
    """Means over steps. In a group, these are one process's terms of the whole batch's means.

    Attributes:
        match_accuracy: how often the match between two views falls on the right look-alike.
    """

    cloning: Tensor
    consistency: Tensor
    visibility: Tensor
    match_accuracy: Tensor


@dataclass(frozen=True)
class _Masks:
    """Three objects in each image, as (clip, image, object, cell).

    Attributes:
        shares: each cell's share of the object.
        strength: each cell's coverage, against that of the object's fullest cell.
        visible: (clip, image, object).
    """

    shares: Tensor
    strength: Tensor
    visible: Tensor

    @classmethod
    def of(cls, coverage: Tensor) -> _Masks:
        coverage = coverage.flatten(-2)
        total, fullest = coverage.sum(-1, keepdim=True), coverage.amax(-1, keepdim=True)
        return cls(coverage / (total + 1e-8), coverage / (fullest + 1e-8), total[..., 0] > 0)


def compute_losses(
    network: Rocket2Network, batch: Batch, group: ProcessGroup = SINGLE_PROCESS
) -> Losses:
    mean = functools.partial(_mean_where, group)
    vision = network.vision
    assert isinstance(vision, PointerVision)
    encoded = vision.encode_views(batch.images.flatten(0, 1)).unflatten(0, batch.images.shape[:2])
    objects, landmarks = _Masks.of(batch.coverage), _Masks.of(batch.landmarks)

    goal_views, _, frames = encoded.tensor_split([1, _VIEWS], dim=1)
    goals = vision.encode_goals(goal_views[:, 0], batch.coverage[:, 0, 0])
    prediction, _ = network(frames, goals, batch.interactions, batch.previous_actions)
    buttons, camera = batch.teacher_actions.unbind(-1)
    buttons_logp, camera_logp = network.action_head.log_prob(prediction.latent, buttons, camera)
    cloning = cloning_loss(buttons_logp, camera_logp, camera, batch.real)
    target, target_visible = objects.shares[:, _VIEWS:, 0], objects.visible[:, _VIEWS:, 0]
    pointing = mean(cell_divergence(prediction.cell_logits, target), target_visible & batch.real)
    seeing = mean(visibility_errors(prediction.visibility_logit, target_visible), batch.real)

    # The match's axes are (clip, goal view, image, object).
    cells = vision.parts(encoded)
    looks = vision.looks(cells, objects.shares)
    logits = vision.match(
        cells.key.flatten(1, 2)[:, None], cells.key[:, :_VIEWS], objects.shares[:, :_VIEWS]
    )
    logits = logits.unflatten(-1, cells.key.shape[1:3]).transpose(2, 3)
    other_image = ~torch.eye(_VIEWS, encoded.shape[1], dtype=torch.bool, device=encoded.device)
    asked = objects.visible[:, :_VIEWS, None] & other_image[..., None]
    answered = asked & objects.visible[:, None]
    matching = mean(cell_divergence(logits, objects.shares[:, None]), answered)
    match_seeing = mean(visibility_errors(logits.logsumexp(-1), answered), asked)

    placing = _place_loss(vision.votes(cells), batch.place, objects, mean)
    pairing = _pairing_loss(cells, objects, landmarks, mean)
    likeness = _likeness_loss(
        looks, vision.looks(cells, landmarks.shares), objects, landmarks, mean
    )
    consistency = pointing + placing + _MATCH_WEIGHT * matching
    own_share = batch.real.sum() / group.sum(batch.real.sum())
    return Losses(
        cloning=cloning / batch.real.sum(1).float().mean() * own_share,
        consistency=consistency + _LANDMARK_WEIGHT * (pairing + likeness),
        visibility=seeing + _MATCH_WEIGHT * match_seeing,
        match_accuracy=mean(_is_right(logits.detach(), objects), answered),
    )


def _mean_where(group: ProcessGroup, values: Tensor, counted: Tensor) -> Tensor:
    return (values * counted).sum() / group.sum(counted.sum()).clamp(min=1)


def _place_loss(votes: Tensor, place: Tensor, objects: _Masks, mean: _Mean) -> Tensor:
    """Return the error of the votes of the cells that each object covers."""
    clip, image, which, cell = covered = objects.shares.nonzero(as_tuple=True)
    errors = place_errors(votes[clip, image, cell], place[clip, image, which])
    return mean(errors, objects.shares[covered])


def _pairing_loss(cells: CellParts, objects: _Masks, landmarks: _Masks, mean: _Mean) -> Tensor:
    """Ask an object's cells to attend to its own landmark."""
    attention = ((objects.shares @ cells.landmark_query) @ cells.landmark_key.mT).softmax(-1)
    on_landmark = (attention * landmarks.strength).sum(-1)
    return mean(-(on_landmark + 1e-4).log(), objects.visible & landmarks.visible)


def _likeness_loss(
    object_looks: Tensor, landmark_looks: Tensor, objects: _Masks, landmarks: _Masks, mean: _Mean
) -> Tensor:
    """Ask an object, and its landmark in any image, to look like that landmark in a goal view."""
    looks = torch.cat([object_looks, landmark_looks], dim=1)
    visible = torch.cat([objects.visible, landmarks.visible], dim=1)
    cosines = torch.einsum("siok,svpk->sivop", looks, landmark_looks[:, :_VIEWS])
    logp = (_LANDMARK_SHARPNESS * cosines).log_softmax(-1).diagonal(dim1=-2, dim2=-1)
    return mean(-logp, visible[:, :, None] & landmarks.visible[:, None, :_VIEWS])


def _is_right(logits: Tensor, objects: _Masks) -> Tensor:
    belief = torch.einsum("svioc,sipc->sviop", logits.softmax(-1), objects.strength)
    return belief.argmax(-1) == torch.arange(belief.shape[-1], device=belief.device)
