"""The gradient steps of a general agent.

Pairs of views train the whole network, with no memory. Whole episodes train the causal transformer
and the heads, on what the fusion made of their frames, which is a hundred times cheaper a step.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from policies.blocks.muon import muon_with_adam, scheduled_rate
from policies.fast.precision import flushing_denormals
from policies.rocket2.fusion import FusionVision, Glimpse
from policies.rocket2.network import ACTION_VECTOR_SIZE, Rocket2Network
from policies.rocket2.policy import save_network
from policies.rocket2.prediction import Prediction
from policies.rocket2.similarity import shares_of
from policies.rocket2.training.general.batches import (
    Episodes,
    Glimpsed,
    Pairs,
    draw_episodes,
    draw_pairs,
    glimpse_episode,
)
from policies.rocket2.training.general.settings import GeneralSettings
from policies.rocket2.training.general.store import Scene, features_of
from policies.rocket2.training.objective import (
    Labels,
    cell_divergence,
    lies_on,
    step_losses,
    visibility_errors,
)
from policies.training.learner import NetworkLearner

_HIDDEN_ACTION_SHARE = 0.1
_CALIBRATION_SCENES = 256


class GeneralLearner(NetworkLearner[Rocket2Network]):
    def __init__(
        self, network: Rocket2Network, settings: GeneralSettings, device: torch.device
    ) -> None:
        if not isinstance(network.vision, FusionVision):
            raise ValueError("This trains the paper's network: small or paper, not a pointer.")
        self._settings, self._vision = settings, network.vision
        self._scenes: list[Scene] = []
        self._episodes: list[Glimpsed] = []
        optimisers = muon_with_adam(network.to(device), settings.weight_decay)
        super().__init__(network, optimisers, settings.precision)

    def add(self, scenes: Sequence[Scene]) -> None:
        """Learn from these too. Their episodes are glimpsed now, by the fusion as it stands."""
        settings, similarity = self._settings, self._vision.similarity
        rng = np.random.default_rng([settings.seed, len(self._scenes)])
        if similarity is not None and not similarity.mean.any():
            sample = np.concatenate([x.rows[[0, -1]] for x in scenes[:_CALIBRATION_SCENES]])
            similarity.calibrate(features_of(sample, self.device))
        self._scenes += scenes
        for scene in scenes:
            if scene.is_episode and settings.episodes_per_update:
                goals = settings.goals_per_episode
                self._episodes += glimpse_episode(self._vision, scene, goals, rng, self.device)
        self._episodes.sort(key=lambda each: len(each.rows))

    @flushing_denormals()
    def update(self, number: int) -> dict[str, float]:
        """Take the run's ``number``-th gradient step, and return its measurements."""
        settings, figures = self._settings, dict[str, Tensor]()
        rng = np.random.default_rng([settings.seed, number])
        with self._autocast:
            if count := settings.scenes_per_update:
                scenes = [self._scenes[x] for x in rng.integers(len(self._scenes), size=count)]
                figures |= self._learn_pairs(draw_pairs(scenes, rng, self.device))
            if self._episodes:
                episodes = draw_episodes(self._episodes, settings.episodes_per_update, rng)
                figures |= self._learn_episodes(episodes, rng)
        if not figures:
            raise ValueError("There is no episode to learn from. Set episodes above 0.")
        per_round = settings.updates_per_round
        decay = max(settings.decay_rounds * per_round, 1)
        self._step(
            scheduled_rate(settings.learning_rate, number, settings.rounds * per_round, decay)
        )
        return {name: value.item() for name, value in figures.items()}

    def save_policy(self, folder: Path, training: Mapping[str, Any]) -> None:
        save_network(self.network, folder, training=training)

    def _learn_pairs(self, pairs: Pairs) -> dict[str, Tensor]:
        patches = self._vision.adapt(pairs.features)
        pictures = patches.flatten(0, 1)
        goals = self._vision.encode_goals(pictures[pairs.goals], pairs.goal_masks)
        # With the previous action hidden, the network knows that this is no episode's start.
        previous = goals.new_zeros(len(goals), 1, ACTION_VECTOR_SIZE)
        prediction, _ = self.network(
            pictures[pairs.frames, None],
            goals,
            pairs.verbs,
            previous,
            None,
            previous[..., 0].bool(),
        )
        losses = step_losses(self.network, prediction, pairs.labels)
        means = self._means(
            losses, prediction, pairs.labels, pairs.acts, torch.ones_like(pairs.acts)
        )
        if self._vision.similarity is not None:
            means |= self._similarity_losses(patches, pairs.masks.flatten(3))
        self._backward(means)
        return {f"pair_{name}": value for name, value in means.items()}

    def _similarity_losses(self, patches: Tensor, masks: Tensor) -> dict[str, Tensor]:
        """Ask the same of the similarity alone, for every object and every two pictures.

        That costs almost nothing, as the pictures are encoded already.
        """
        assert self._vision.similarity is not None
        # The axes are (scene, goal picture, current picture, object).
        logits = self._vision.similarity.logits(
            patches[:, None], patches[:, :, None], masks[:, :, None]
        )
        visible = masks.sum(-1) > 0
        another = ~torch.eye(masks.shape[1], dtype=torch.bool, device=masks.device)
        asked = visible[:, :, None] & another[..., None]
        answered = asked & visible[:, None]
        return {
            "similarity_consistency": _mean(
                cell_divergence(logits, shares_of(masks)[:, None]), answered
            ),
            "similarity_visibility": _mean(
                visibility_errors(logits.logsumexp(-1), answered), asked
            ),
        }

    def _learn_episodes(self, episodes: Episodes, rng: np.random.Generator) -> dict[str, Tensor]:
        real = episodes.real
        known = torch.as_tensor(rng.random(real.shape) >= _HIDDEN_ACTION_SHARE, device=self.device)
        prediction, _ = self.network.remember(
            *self._vision.recall(Glimpse(episodes.codes)),
            episodes.verbs,
            episodes.previous_actions,
            previous_known=known,
        )
        losses = step_losses(self.network, prediction, episodes.labels)
        self._backward(means := self._means(losses, prediction, episodes.labels, real, real))
        return means

    def _means(
        self,
        losses: Mapping[str, Tensor],
        prediction: Prediction,
        labels: Labels,
        acts: Tensor,
        real: Tensor,
    ) -> dict[str, Tensor]:
        shown = real & labels.visible
        return {
            "cloning": _mean(losses["cloning"], acts),
            "consistency": _mean(losses["consistency"], shown),
            "visibility": _mean(losses["visibility"], real),
            "on_target": _mean(lies_on(prediction.point, labels.places), shown),
        }

    def _backward(self, means: Mapping[str, Tensor]) -> None:
        settings = self._settings
        weights = {
            "cloning": 1.0,
            "consistency": settings.consistency_weight,
            "visibility": settings.visibility_weight,
        }
        terms = [
            weight * x for name, x in means.items() if (weight := weights.get(name.split("_")[-1]))
        ]
        torch.stack(terms).sum().backward()


def _mean(values: Tensor, counted: Tensor) -> Tensor:
    return (values * counted).sum() / counted.sum().clamp(min=1)
