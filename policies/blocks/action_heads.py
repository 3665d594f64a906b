"""Distributions over VPT's 8,641 button and 121 camera classes."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from envwrappers.codec import (
    BUTTON_CLASSES,
    CAMERA_BINS,
    CAMERA_CLASSES,
    DIGIT_SIZES,
    INVENTORY_INDEX,
    STILL_CAMERA_INDEX,
)


class JointHead(nn.Module):
    """One logit per class, as released."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.buttons = nn.Linear(width, BUTTON_CLASSES)
        self.camera = nn.Linear(width, CAMERA_CLASSES)

    def logits(self, latent: Tensor) -> tuple[Tensor, Tensor]:
        return self.buttons(latent).float(), self.camera(latent).float()

    def forward(self, latent: Tensor, temperature: float = 1.0) -> tuple[Tensor, Tensor]:
        """Return the log-probabilities of every button class and every camera class."""
        buttons, camera = self.logits(latent)
        if temperature != 1:
            buttons, camera = buttons / temperature, camera / temperature
        return buttons.log_softmax(-1), camera.log_softmax(-1)

    def log_prob(
        self, latent: Tensor, buttons: Tensor, camera: Tensor, temperature: float = 1.0
    ) -> tuple[Tensor, Tensor]:
        """Return the log-probabilities of the given classes."""
        buttons_logp, camera_logp = self(latent, temperature)
        return _pick(buttons_logp, buttons), _pick(camera_logp, camera)

    def factors(self, latent: Tensor, temperature: float = 1.0) -> list[Tensor]:
        """Return the log-probabilities of each independent choice."""
        return list(self(latent, temperature))


class FactoredHead(nn.Module):
    """Independent digits of each index: 53 logits in place of 8,762, for the same classes."""

    _SIZES = (2, *DIGIT_SIZES, CAMERA_BINS, CAMERA_BINS)  # Inventory, buttons, pitch, yaw.

    def __init__(self, width: int) -> None:
        super().__init__()
        self.logits = nn.Linear(width, sum(self._SIZES))

    def forward(self, latent: Tensor) -> tuple[Tensor, Tensor]:
        """Return the log-probabilities of every button class and every camera class."""
        inventory, *digits, pitch, yaw = self.factors(latent)
        buttons = _joint([inventory[..., :1], *digits])
        return torch.cat([buttons, inventory[..., 1:]], dim=-1), _joint([pitch, yaw])

    def log_prob(
        self, latent: Tensor, buttons: Tensor, camera: Tensor, temperature: float = 1.0
    ) -> tuple[Tensor, Tensor]:
        """Return the log-probabilities of the given classes, without listing all the others."""
        inventory, *digits, pitch, yaw = self.factors(latent, temperature)
        opens_inventory = buttons == INVENTORY_INDEX
        # torch.unravel_index copies the sizes from the host, which a GPU's graph cannot.
        values = [
            buttons // math.prod(DIGIT_SIZES[place + 1 :]) % size
            for place, size in enumerate(DIGIT_SIZES)
        ]
        pressed = torch.stack([*map(_pick, digits, values)]).sum(0)
        return (
            _pick(inventory, opens_inventory.long()) + pressed.masked_fill(opens_inventory, 0),
            _pick(pitch, camera // CAMERA_BINS) + _pick(yaw, camera % CAMERA_BINS),
        )

    def factors(self, latent: Tensor, temperature: float = 1.0) -> list[Tensor]:
        """Return the log-probabilities of each independent choice.

        The temperature acts on whole classes, as it does where a policy draws from them.
        """
        factors = [x.log_softmax(-1) for x in self.logits(latent).float().split(self._SIZES, -1)]
        if temperature == 1:
            return factors
        inventory, *digits, pitch, yaw = (x / temperature for x in factors)
        # A closed inventory stands for all the other classes, whose total the temperature changes.
        others = torch.stack([x.logsumexp(-1) for x in digits]).sum(0)
        inventory = torch.stack([inventory[..., 0] + others, inventory[..., 1]], dim=-1)
        return [x.log_softmax(-1) for x in (inventory, *digits, pitch, yaw)]


def divergence(reference: Sequence[Tensor], factors: Sequence[Tensor]) -> Tensor:
    """Return KL(reference || other) in nats, given two heads' ``factors``."""
    terms = [(p.exp() * (p - q)).sum(-1) for p, q in zip(reference, factors, strict=True)]
    return torch.stack(terms).sum(0)


def cloning_loss(buttons_logp: Tensor, camera_logp: Tensor, camera: Tensor, real: Tensor) -> Tensor:
    """Return MineStudio's loss: the sum over each clip's real steps, averaged over clips.

    All arguments are (clip, step). A still camera is already told by the button index, so its
    own term is left out.
    """
    return -(real * (buttons_logp + (camera != STILL_CAMERA_INDEX) * camera_logp)).sum(1).mean()


def _pick(logp: Tensor, index: Tensor) -> Tensor:
    return logp.gather(-1, index[..., None])[..., 0]


def _joint(factors: list[Tensor]) -> Tensor:
    joint = factors[0]
    for factor in factors[1:]:
        joint = (joint[..., :, None] + factor[..., None, :]).flatten(-2)
    return joint
