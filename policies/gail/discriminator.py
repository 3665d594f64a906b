"""Tells the demonstrations' (latent, action) pairs from the policy's."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from envwrappers.codec import CAMERA_BINS, DIGIT_SIZES, INVENTORY_INDEX

_HIDDEN_WIDTH = 128
_ACTION_FEATURES = 2 + sum(DIGIT_SIZES) + 2 * (CAMERA_BINS + 1)


class Discriminator(nn.Module):
    """Gives the logit of "demonstrated", which is also the reward.

    At the optimum, logit = log D - log(1 - D) = log(p_demonstrated / p_policy), so a policy that
    gathers it lowers the KL divergence between the two. (Ho and Ermon's D is our 1 - D.) Their own
    reward never changes sign, and so pays for the length of an episode, or for its shortness.

    The latent yields a weight for each feature of an action. That learns "this key, here" from far
    fewer steps than a network given the two side by side.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weights = nn.Sequential(
            nn.Linear(width, _HIDDEN_WIDTH),
            nn.ReLU(),
            nn.Linear(_HIDDEN_WIDTH, _HIDDEN_WIDTH),
            nn.ReLU(),
            nn.Linear(_HIDDEN_WIDTH, _ACTION_FEATURES),
        )

    def forward(self, latents: Tensor, actions: Tensor) -> Tensor:
        """Score (steps, width) latents with their (steps, 2) button and camera classes."""
        return (self.weights(latents) * action_features(actions)).sum(-1)


def action_features(actions: Tensor) -> Tensor:
    """Spell out each group of keys and each camera axis, so that like actions look alike."""
    buttons, camera = actions.unbind(-1)
    opens_inventory = buttons == INVENTORY_INDEX
    digits = torch.unravel_index(buttons.masked_fill(opens_inventory, 0), DIGIT_SIZES)
    bins = torch.stack([camera // CAMERA_BINS, camera % CAMERA_BINS], dim=-1)
    parts = [
        F.one_hot(opens_inventory.long(), 2),
        *map(F.one_hot, digits, DIGIT_SIZES),
        F.one_hot(bins, CAMERA_BINS).flatten(-2),
        bins / (CAMERA_BINS // 2) - 1,
    ]
    return torch.cat(parts, dim=-1)
