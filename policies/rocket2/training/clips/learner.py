"""The gradient steps of a run on clips, and the state that resumes them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from policies.blocks.vit import PostNormLayer
from policies.precision import flushing_denormals
from policies.rocket2.network import Rocket2Network
from policies.rocket2.policy import save_network
from policies.rocket2.training.clips.losses import summed_losses
from policies.rocket2.training.clips.settings import Recipe
from policies.rocket2.training.clips.store import ClipStore

_MAX_GRADIENT_NORM = 1.0
_MAX_EVALUATED_CLIPS = 256


@dataclass(frozen=True)
class Update:
    """What a gradient step measured. The losses are unweighted means over its frames."""

    losses: dict[str, float]
    frames: int
    gradient_norm: float


class ClipLearner:
    def __init__(self, network: Rocket2Network, recipe: Recipe, device: torch.device) -> None:
        self.network = network.to(device)
        self._recipe = recipe
        self._device = device
        self._trained = [x for x in network.parameters() if x.requires_grad]
        self._optimiser = torch.optim.AdamW(
            self._trained, weight_decay=recipe.weight_decay, fused=True
        )

    @flushing_denormals()
    def update(self, store: ClipStore, rate: float, rng: np.random.Generator) -> Update:
        """Take one gradient step, all of whose chance comes from ``rng``."""
        recipe = self._recipe
        weights = {
            "cloning": 1.0,
            "consistency": recipe.consistency_weight,
            "visibility": recipe.visibility_weight,
        }
        sums, frames = defaultdict[str, float](float), 0
        self.network.train()
        hooks = _add_dropout(self.network, recipe.fusion_dropout)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(rng.integers(2**62).item())
            for losses, steps in self._passes(store, store.draw(recipe.clips_per_update, rng), rng):
                total = torch.stack([weights[name] * loss for name, loss in losses.items()]).sum()
                (total * recipe.loss_scale / recipe.clips_per_update).backward()
                frames += steps
                for name, loss in losses.items():
                    sums[name] += loss.item()
        for hook in hooks:
            hook.remove()
        norm = nn.utils.clip_grad_norm_(self._trained, _MAX_GRADIENT_NORM)
        if not norm.isfinite():
            raise ValueError("The gradient is not finite. Start again with a lower learning rate.")
        self._optimiser.param_groups[0]["lr"] = rate
        self._optimiser.step()
        self._optimiser.zero_grad()
        return Update({name: x / frames for name, x in sums.items()}, frames, norm.item())

    @torch.no_grad()
    def evaluate(self, store: ClipStore) -> dict[str, float]:
        """Return the mean losses, on the same excerpts and goals each time."""
        self.network.eval()
        rng = np.random.default_rng(0)
        numbers = rng.permutation(len(store))[:_MAX_EVALUATED_CLIPS]
        passes = list(self._passes(store, numbers, rng))
        frames = sum(steps for _, steps in passes)
        return {name: sum(x[name].item() for x, _ in passes) / frames for name in passes[0][0]}

    def _passes(
        self, store: ClipStore, numbers: np.ndarray, rng: np.random.Generator
    ) -> Iterator[tuple[dict[str, Tensor], int]]:
        """Yield the summed losses, and the number of frames, of each window of each few clips."""
        recipe, training = self._recipe, self.network.training
        for first in range(0, len(numbers), recipe.clips_per_pass):
            chosen = numbers[first : first + recipe.clips_per_pass]
            batch, memory = store.batch(chosen, rng, recipe.no_goal_share * training), None
            for start in range(0, batch.real.shape[1], recipe.window_steps):
                window = batch.window(slice(start, start + recipe.window_steps))
                draws = torch.rand(window.real.shape, device=self._device)
                known = draws >= recipe.hidden_action_share * training
                halved = recipe.precision == "bfloat16"
                with torch.autocast(self._device.type, torch.bfloat16, enabled=halved):
                    losses, memory = summed_losses(self.network, window, memory, known)
                yield losses, int(window.real.sum())

    def state_dict(self) -> dict[str, Any]:
        return {"network": self.network.state_dict(), "optimiser": self._optimiser.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        self._optimiser.load_state_dict(state["optimiser"])

    def save_policy(self, folder: Path, training: Mapping[str, Any]) -> None:
        save_network(self.network, folder, training=training)


def _add_dropout(network: nn.Module, share: float) -> list[Any]:
    """Drop out where torch's encoder layer does, except inside the attention. Return the hooks."""
    hooks = []
    for layer in network.modules():
        if isinstance(layer, PostNormLayer):
            for part in (layer.out_proj, layer.linear1, layer.linear2):
                hooks.append(part.register_forward_hook(lambda _, __, x: F.dropout(x, share)))
    return hooks
