"""The gradient steps of a run on clips.

A group's processes take whole passes in turn. Batch norm ties a pass's clips together, and such
networks often have one pass to a step, so for them each pass is split instead.
"""

from __future__ import annotations

import contextlib
import math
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
from policies.fast.precision import flushing_denormals
from policies.rocket2.network import Rocket2Network
from policies.rocket2.policy import save_network
from policies.rocket2.training.clips.losses import summed_losses
from policies.rocket2.training.clips.settings import Recipe
from policies.rocket2.training.clips.store import ClipStore
from policies.training.distributed import SINGLE_PROCESS, ProcessGroup
from policies.training.learner import NetworkLearner, seeded

_MAX_EVALUATED_CLIPS = 256


@dataclass(frozen=True)
class Update:
    """What a gradient step measured. The losses are unweighted means over its frames."""

    losses: dict[str, float]
    frames: int
    gradient_norm: float


class ClipLearner(NetworkLearner[Rocket2Network]):
    def __init__(
        self,
        network: Rocket2Network,
        recipe: Recipe,
        device: torch.device,
        group: ProcessGroup = SINGLE_PROCESS,
    ) -> None:
        self.recipe = recipe
        self._splits_passes = any(isinstance(x, nn.BatchNorm2d) for x in network.modules())
        clips, per_pass = recipe.clips_per_update, recipe.clips_per_pass
        if self._splits_passes:
            advice = "change clips_per_update and clips_per_pass"
            group.require_work_for_all(clips % per_pass or per_pass, "clips in a pass", advice)
        else:
            group.require_work_for_all(
                math.ceil(clips / per_pass), "passes", "lower clips_per_pass"
            )
        trained = [x for x in network.to(device).parameters() if x.requires_grad]
        optimiser = torch.optim.AdamW(trained, weight_decay=recipe.weight_decay, fused=True)
        super().__init__(network, [optimiser], recipe.precision, group)

    @flushing_denormals()
    def update(self, store: ClipStore, rate: float, rng: np.random.Generator) -> Update:
        """Take one gradient step, all of whose chance comes from ``rng``."""
        recipe = self.recipe
        weights = {
            "cloning": 1.0,
            "consistency": recipe.consistency_weight,
            "visibility": recipe.visibility_weight,
        }
        sums = defaultdict[str, float](float)
        self.network.train()
        seed, numbers = rng.integers(2**62).item(), store.draw(recipe.clips_per_update, rng)
        with _dropping_out(self.network, recipe.fusion_dropout):
            for losses in self._windows(store, numbers, rng, seed, sums):
                total = torch.stack([weights[name] * loss for name, loss in losses.items()]).sum()
                (total * recipe.loss_scale / recipe.clips_per_update).backward()
        return Update(*self._means(sums), self._step(rate))

    @torch.no_grad()
    def evaluate(self, store: ClipStore) -> dict[str, float]:
        """Return the mean losses, on the same excerpts and goals each time."""
        self.network.eval()
        rng, sums = np.random.default_rng(0), defaultdict[str, float](float)
        numbers = rng.permutation(len(store))[:_MAX_EVALUATED_CLIPS]
        list(self._windows(store, numbers, rng, 0, sums))
        return self._means(sums)[0]

    def _windows(
        self,
        store: ClipStore,
        numbers: np.ndarray,
        rng: np.random.Generator,
        seed: int,
        sums: defaultdict[str, float],
    ) -> Iterator[dict[str, Tensor]]:
        """Yield the summed losses of this process's windows, and add them to ``sums``."""
        recipe, training, group = self.recipe, self.network.training, self.group
        splits = training and self._splits_passes
        for turn, first in enumerate(range(0, len(numbers), recipe.clips_per_pass)):
            clips = numbers[first : first + recipe.clips_per_pass]
            chosen = store.excerpts(clips, rng, recipe.no_goal_share * training)
            if not splits and turn % group.size != group.rank:
                continue
            share = group.shard(len(chosen)) if splits else slice(None)
            batch, memory = store.batch(chosen, share), None
            with seeded(seed + turn, self.device):  # The same, whichever process has the pass.
                for start in range(0, batch.real.shape[1], recipe.window_steps):
                    window = batch.window(slice(start, start + recipe.window_steps))
                    draws = torch.rand(len(chosen), window.real.shape[1], device=self.device)
                    known = draws[share] >= recipe.hidden_action_share * training
                    with self._autocast:
                        losses, memory = summed_losses(self.network, window, memory, known)
                    for name, value in {**losses, "frames": window.real.sum()}.items():
                        sums[name] += value.item()
                    yield losses

    def _means(self, sums: Mapping[str, float]) -> tuple[dict[str, float], int]:
        """Return the whole group's losses per frame, and its number of frames."""
        totals = self.group.sum_figures(sums)
        frames = int(totals.pop("frames"))
        return {name: total / frames for name, total in totals.items()}, frames

    def save_policy(self, folder: Path, training: Mapping[str, Any]) -> None:
        save_network(self.network, folder, training=training)


@contextlib.contextmanager
def _dropping_out(network: nn.Module, share: float) -> Iterator[None]:
    """Drop out where torch's encoder layer does, except inside the attention."""
    with contextlib.ExitStack() as hooks:
        for layer in network.modules():
            if isinstance(layer, PostNormLayer):
                for part in (layer.out_proj, layer.linear1, layer.linear2):
                    hooks.enter_context(
                        part.register_forward_hook(lambda _, __, x: F.dropout(x, share))
                    )
        yield
