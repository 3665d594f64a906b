"""The three losses where only the target is labelled, each summed over a batch's steps.

The release never published the form of the last two. Here visibility is a binary cross-entropy,
and consistency is the L1 error of the centre and the box wherever the target shows. A pointer has
no such regression, so it is asked for the target's cells, and those for the centre and the box.
"""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional as F

from policies.blocks.action_heads import cloning_loss
from policies.blocks.temporal import Memory
from policies.rocket2.network import Rocket2Network
from policies.rocket2.pointer import PointerVision
from policies.rocket2.training.clips.store import Batch
from policies.rocket2.training.losses import PLACE_WEIGHTS, cell_divergence


def summed_losses(
    network: Rocket2Network, batch: Batch, memory: Memory | None, previous_known: Tensor | None
) -> tuple[dict[str, Tensor], Memory]:
    vision = network.vision
    images = torch.cat([batch.goal_views[:, None], batch.views], dim=1)
    encoded = vision.encode_views(images.flatten(0, 1)).unflatten(0, images.shape[:2])
    goals, frames = vision.encode_goals(encoded[:, 0], batch.goal_masks), encoded[:, 1:]
    prediction, memory = network(
        frames, goals, batch.interactions, batch.previous_actions, memory, previous_known
    )
    buttons, camera = batch.actions.unbind(-1)
    logp = network.action_head.log_prob(prediction.latent, buttons, camera)
    unseen = F.binary_cross_entropy_with_logits(
        prediction.visibility_logit, batch.visible.float(), reduction="none"
    )
    if prediction.cell_logits is None:
        misplaced = (
            (torch.cat([prediction.point, prediction.bbox], -1) - batch.places).abs().sum(-1)
        )
    else:
        assert isinstance(vision, PointerVision)
        shares = F.normalize(batch.masks.flatten(2), p=1, dim=-1)
        errors = (vision.votes(vision.parts(frames)) - batch.places[:, :, None]).abs()
        misplaced = (shares[..., None] * errors * errors.new_tensor(PLACE_WEIGHTS)).sum((-2, -1))
        misplaced = misplaced + cell_divergence(prediction.cell_logits, shares)
    losses = {
        "cloning": len(camera) * cloning_loss(*logp, camera, batch.real),
        "consistency": (misplaced * batch.visible * batch.label_weights).sum(),
        "visibility": (unseen * batch.label_weights).sum(),
    }
    return losses, memory
