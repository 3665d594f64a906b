"""GAIL's two networks.

PPO's actor is the rows of VPT's own action head that the repertoire needs. The discriminator tells
the demonstrations' (latent, action) pairs from the policy's.
"""

from __future__ import annotations

from typing import Any

import torch
from stable_baselines3.common.distributions import MultiCategoricalDistribution
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import Tensor, nn
from torch.nn import functional as F

from envwrappers.codec import CAMERA_BINS, DIGIT_SIZES, INVENTORY_INDEX
from policies.gail.repertoire import Repertoire
from policies.vpt.network import VPTNetwork

_CRITIC_WIDTHS = [128, 128]
_NEVER_LOGIT = -1e4

_HIDDEN_WIDTH = 128
_ACTION_FEATURES = 2 + sum(DIGIT_SIZES) + 2 * (CAMERA_BINS + 1)


class _GatedChoice(MultiCategoricalDistribution):
    """Leaves out the camera's term when the buttons hold it still, since it is then only noise."""

    def __init__(self, repertoire: Repertoire) -> None:
        super().__init__([len(repertoire.buttons), len(repertoire.cameras)])
        self._moves_camera = torch.from_numpy(repertoire.moves_camera)

    def log_prob(self, actions: Tensor) -> Tensor:
        button, camera = actions.long().unbind(-1)
        buttons, cameras = self.distribution
        moves = self._moves_camera.to(button.device)[button]
        return buttons.log_prob(button) + moves * cameras.log_prob(camera)


class HeadActorCritic(ActorCriticPolicy):
    """A linear actor that starts as the network's head, and a new critic."""

    def __init__(
        self, *args: Any, network: VPTNetwork, repertoire: Repertoire, **kwargs: Any
    ) -> None:
        kwargs.update(net_arch={"pi": [], "vf": _CRITIC_WIDTHS}, activation_fn=nn.ReLU)
        super().__init__(*args, **kwargs)
        self.action_dist = _GatedChoice(repertoire)
        self._temperature = network.settings.temperature or 1.0
        self._parts = [
            (network.head.buttons, torch.from_numpy(repertoire.buttons)),
            (network.head.camera, torch.from_numpy(repertoire.cameras)),
        ]
        with torch.no_grad():
            for name, parameter in self.action_net.named_parameters():
                rows = [layer.get_parameter(name)[classes] for layer, classes in self._parts]
                parameter.copy_(torch.cat(rows) / self._temperature)
            self.value_net.weight.zero_()  # Rewards are centred, so zero is the best first guess.

    @torch.no_grad()
    def write_head(self) -> None:
        """Make the network's own head act as this actor does, never choosing another class."""
        sizes = [len(classes) for _, classes in self._parts]
        for name, unused in (("weight", 0), ("bias", _NEVER_LOGIT)):
            learned = self.action_net.get_parameter(name).split(sizes)
            for (layer, classes), rows in zip(self._parts, learned, strict=True):
                whole = layer.get_parameter(name).fill_(unused * self._temperature)
                whole[classes] = rows.to(whole.device) * self._temperature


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
