"""BC's gradient steps, and the state that resumes them."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import nn

from envwrappers.codec import STILL_CAMERA_INDEX
from policies.bc.batches import Batch
from policies.bc.policy import POLICY_NAME
from policies.bc.settings import BCSettings
from policies.blocks.temporal import Memory
from policies.precision import flushing_denormals
from policies.tuning.settings import rate_at_width
from policies.vpt.loading import save_network
from policies.vpt.network import VPTNetwork

_WARM_UP_SHARE = 0.05
_MAX_GRADIENT_NORM = 1.0


class Learner:
    def __init__(self, network: VPTNetwork, settings: BCSettings, device: torch.device) -> None:
        self._network = network.to(device).train().requires_grad_()
        self._device = device
        self._peak_rate = rate_at_width(settings.learning_rate, network.settings.width)
        parameters = list(network.parameters())
        groups: list[dict[str, Any]] = [
            {"params": [x for x in parameters if x.ndim > 1]},
            {"params": [x for x in parameters if x.ndim <= 1], "weight_decay": 0},
        ]
        self._optimiser = torch.optim.AdamW(
            groups, self._peak_rate, (0.9, 0.98), weight_decay=settings.weight_decay, fused=True
        )
        self._memory: Memory | None = None

    @flushing_denormals()
    def update(self, batch: Batch, share_done: float) -> dict[str, float]:
        """Take a gradient step, and return measurements that are sums over the batch's steps."""
        frames, actions, real, first = (torch.from_numpy(x).to(self._device) for x in batch)
        memory = self._memory and self._memory.forgetting(first)
        latent, self._memory = self._network(frames, memory)
        buttons_logp, camera_logp = self._network.log_probs(latent[real])
        buttons, camera = actions[real].unbind(-1)
        # A still camera is already told by the button class, so its own term is left out.
        loss = nn.functional.nll_loss(buttons_logp, buttons, reduction="sum")
        loss = loss + nn.functional.nll_loss(
            camera_logp, camera, reduction="sum", ignore_index=STILL_CAMERA_INDEX
        )
        self._optimiser.zero_grad()
        (loss / real.numel()).backward()
        if not nn.utils.clip_grad_norm_(self._network.parameters(), _MAX_GRADIENT_NORM).isfinite():
            raise ValueError("Training diverged. Start a new run with a lower learning_rate.")
        share = min(share_done / _WARM_UP_SHARE, (1 - share_done) / (1 - _WARM_UP_SHARE))
        for group in self._optimiser.param_groups:
            group["lr"] = self._peak_rate * share
        self._optimiser.step()
        right = buttons_logp.argmax(-1) == buttons
        return {"loss": loss.item(), "buttons_accuracy": right.sum().item()}

    def state_dict(self) -> dict[str, Any]:
        return {
            "network": self._network.state_dict(),
            "optimiser": self._optimiser.state_dict(),
            "memory": self._memory and (self._memory.blocks, self._memory.age),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._network.load_state_dict(state["network"])
        self._optimiser.load_state_dict(state["optimiser"])
        if state["memory"]:
            blocks, age = state["memory"]
            moved = tuple((k.to(self._device), v.to(self._device)) for k, v in blocks)
            self._memory = Memory(moved, age.to(self._device))

    def save_policy(self, folder: Path, training: Mapping[str, Any]) -> None:
        save_network(self._network, folder, policy=POLICY_NAME, training=training)
