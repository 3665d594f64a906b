"""The paper's three losses at each step, for a network of any size, from clips or from teachers.

The release never published the form of the last two. Here visibility is a binary cross-entropy,
and consistency is the L1 error of the centre and the box wherever the target shows. A network that
scores cells is asked for the target's cells, and those for the centre and the box.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from envwrappers.codec import STILL_CAMERA_INDEX
from policies.rocket2.network import Rocket2Network
from policies.rocket2.prediction import Prediction

_CENTRE_WEIGHT, _BOX_WEIGHT = 10.0, 2.0
_BOX_MARGIN = 0.015  # Of the frame. A peak this near the target's box is on it.


@dataclass(frozen=True)
class Labels:
    """The paper's labels. Leading axes are (clip, step).

    Attributes:
        actions: the indices of the buttons and of the camera.
        places: the mask's centre and box.
        masks: as ``vision.resize_mask`` gives them, if the prediction scores cells.
    """

    actions: Tensor
    visible: Tensor
    places: Tensor
    masks: Tensor | None = None


def step_losses(
    network: Rocket2Network, prediction: Prediction, labels: Labels
) -> dict[str, Tensor]:
    """Return (clip, step) of ``cloning``, ``consistency`` and ``visibility``."""
    buttons, camera = labels.actions.unbind(-1)
    buttons_logp, camera_logp = network.action_head.log_prob(prediction.latent, buttons, camera)
    # As in MineStudio: the button index already tells of a still camera.
    cloning = -(buttons_logp + (camera != STILL_CAMERA_INDEX) * camera_logp)
    unseen = visibility_errors(prediction.visibility_logit, labels.visible)
    if prediction.votes is None and prediction.choices is None:
        misplaced = (
            (torch.cat([prediction.point, prediction.bbox], -1) - labels.places).abs().sum(-1)
        )
    else:
        misplaced = torch.zeros_like(unseen)
    if prediction.votes is not None:
        assert prediction.cell_logits is not None and labels.masks is not None
        columns, rows = network.vision.grid_size
        coverage = F.adaptive_avg_pool2d(labels.masks, (rows, columns))
        shares = F.normalize(coverage.flatten(2), p=1, dim=-1)
        errors = place_errors(prediction.votes, labels.places[:, :, None])
        misplaced = misplaced + (shares * errors).sum(-1)
        misplaced = misplaced + cell_divergence(prediction.cell_logits, shares)
        if prediction.choices is not None:  # A heat map also says whether the target is there.
            unseen = unseen + visibility_errors(
                prediction.cell_logits.logsumexp(-1), labels.visible
            )
    if prediction.choices is not None:
        logits, places = prediction.choices
        right = lies_on(places[..., :2], labels.places[:, :, None])
        on_target = (logits.softmax(-1) * right).sum(-1)
        misplaced = misplaced - right.any(-1) * (on_target + 1e-6).log()
    return {"cloning": cloning, "consistency": misplaced * labels.visible, "visibility": unseen}


def place_errors(guesses: Tensor, places: Tensor) -> Tensor:
    """Return the weighted L1 error of each (..., 6): a centre, and then a box."""
    centre, box = (guesses - places).abs().tensor_split([2], dim=-1)
    return _CENTRE_WEIGHT * centre.sum(-1) + _BOX_WEIGHT * box.sum(-1)


def lies_on(points: Tensor, places: Tensor) -> Tensor:
    """Say whether each (x, y) is in its place's box."""
    low, high = places[..., 2:4] - _BOX_MARGIN, places[..., 4:] + _BOX_MARGIN
    return ((low <= points) & (points <= high)).all(-1)


def cell_divergence(logits: Tensor, shares: Tensor) -> Tensor:
    """Return the divergence from the mask's spread over the cells, which is 0 at best."""
    cross_entropy = -(shares * logits.float().log_softmax(-1)).sum(-1)
    return cross_entropy - torch.special.entr(shares).sum(-1)


def visibility_errors(logits: Tensor, visible: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits.float(), visible.float(), reduction="none")
