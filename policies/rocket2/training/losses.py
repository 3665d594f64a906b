"""ROCKET-2's three losses: cloning, cross-view consistency and target visibility.

The release never published the last two. Here consistency is the cross-entropy of the target's
cells plus the L1 error of its centre and box, and visibility is a binary cross-entropy. Both
are taken at the network's output, and also at its memoryless match, for every look-alike and
between every goal view and every other image of the scene. That costs almost nothing, as the
images are already encoded.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from policies.blocks.action_heads import cloning_loss
from policies.rocket2.network import Rocket2Network
from policies.rocket2.pointer import PointerVision
from policies.rocket2.training.replay import GOAL_VIEWS_PER_CLIP, Batch

_MATCH_WEIGHT = 2.0
_PLACE_WEIGHTS = (10.0, 10.0, 2.0, 2.0, 2.0, 2.0)  # The centre, then the box.


@dataclass(frozen=True)
class Losses:
    """Means over steps.

    Attributes:
        match_accuracy: how often the match between two views falls on the right look-alike.
    """

    cloning: Tensor
    consistency: Tensor
    visibility: Tensor
    match_accuracy: Tensor


def compute_losses(network: Rocket2Network, batch: Batch) -> Losses:
    vision, views = network.vision, GOAL_VIEWS_PER_CLIP
    assert isinstance(vision, PointerVision)
    cells = vision.encode_views(batch.images.flatten(0, 1)).unflatten(0, batch.images.shape[:2])
    coverage = batch.coverage.flatten(-2)
    visible = coverage.sum(-1) > 0  # (clip, image, object)
    shares = coverage / coverage.sum(-1, keepdim=True).clamp(min=1e-8)

    goals = vision.encode_goals(cells[:, 0], batch.coverage[:, 0, 0])
    prediction, _ = network(cells[:, views:], goals, batch.interactions, batch.previous_actions)
    buttons, camera = batch.teacher_actions.unbind(-1)
    buttons_logp, camera_logp = network.action_head.log_prob(prediction.latent, buttons, camera)
    cloning = cloning_loss(buttons_logp, camera_logp, camera, batch.real)
    target_visible = visible[:, views:, 0]
    pointing = _cell_loss(prediction.cell_logits, shares[:, views:, 0], target_visible & batch.real)
    seeing = _visibility_loss(prediction.visibility_logit, target_visible, batch.real)

    # From here the axes are (clip, goal view, image, object).
    logits = vision.match(cells[:, :views], batch.coverage[:, :views], cells)
    other_image = ~torch.eye(views, cells.shape[1], dtype=torch.bool, device=cells.device)
    asked = visible[:, :views, None] & other_image[..., None]
    answered = asked & visible[:, None]
    matching = _cell_loss(logits, shares[:, None], answered)
    match_seeing = _visibility_loss(logits.logsumexp(-1), visible[:, None].expand_as(asked), asked)

    return Losses(
        cloning=cloning / batch.real.sum(1).float().mean(),
        consistency=pointing + _MATCH_WEIGHT * matching + _place_loss(vision, cells, batch, shares),
        visibility=seeing + _MATCH_WEIGHT * match_seeing,
        match_accuracy=_match_accuracy(logits.detach(), shares, answered),
    )


def _mean_where(values: Tensor, counted: Tensor) -> Tensor:
    return (values * counted).sum() / counted.sum().clamp(min=1)


def _cell_loss(logits: Tensor, shares: Tensor, counted: Tensor) -> Tensor:
    """Return the divergence from the mask's spread over the cells, which is 0 at best."""
    cross_entropy = -(shares * logits.log_softmax(-1)).sum(-1)
    return _mean_where(cross_entropy - torch.special.entr(shares).sum(-1), counted)


def _visibility_loss(logits: Tensor, visible: Tensor, counted: Tensor) -> Tensor:
    losses = F.binary_cross_entropy_with_logits(logits, visible.float(), reduction="none")
    return _mean_where(losses, counted)


def _place_loss(vision: PointerVision, cells: Tensor, batch: Batch, shares: Tensor) -> Tensor:
    """Return the error of the votes of the cells that each object covers."""
    clip, image, which, cell = shares.nonzero(as_tuple=True)
    error = (vision.votes(cells)[clip, image, cell] - batch.place[clip, image, which]).abs()
    return _mean_where(error @ error.new_tensor(_PLACE_WEIGHTS), shares[clip, image, which, cell])


def _match_accuracy(logits: Tensor, shares: Tensor, answered: Tensor) -> Tensor:
    belief = torch.einsum("svioc,sipc->sviop", logits.softmax(-1), shares / shares.amax(-1, True).clamp(min=1e-8))
    right = belief.argmax(-1) == torch.arange(belief.shape[-1], device=belief.device)
    return _mean_where(right, answered)
