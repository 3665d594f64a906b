"""The three losses on a batch of clips, each summed over its steps."""

from __future__ import annotations

from dataclasses import replace

import torch
from torch import Tensor

from policies.blocks.temporal import Memory
from policies.rocket2.network import Rocket2Network
from policies.rocket2.pointer import PointerVision
from policies.rocket2.training.clips.store import Batch
from policies.rocket2.training.objective import Labels, step_losses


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
    if isinstance(vision, PointerVision):
        prediction = replace(prediction, votes=vision.votes(vision.parts(frames)))
    labels = Labels(batch.actions, batch.visible, batch.places, batch.masks)
    losses = step_losses(network, prediction, labels)
    weights = dict.fromkeys(losses, batch.label_weights) | {"cloning": batch.real}
    return {name: (loss * weights[name]).sum() for name, loss in losses.items()}, memory
