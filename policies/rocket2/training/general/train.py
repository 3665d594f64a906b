"""One stage of training a general agent: rounds of playing and learning, side by side.

Pairs of views train the whole network, with no memory. Whole episodes train the causal transformer
and the heads, on what the fusion made of their frames, which is a hundred times cheaper a step.
"""

from __future__ import annotations

import contextlib
import functools
import math
from collections import deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from envwrappers.runtime.progress import track
from policies.blocks.muon import muon_with_adam, scheduled_rate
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
    draw_scenes,
    glimpse_episode,
)
from policies.rocket2.training.general.collection import WorldFactory, collect_round, require_worlds
from policies.rocket2.training.general.matching import matching_loss, true_matches
from policies.rocket2.training.general.settings import GeneralSettings
from policies.rocket2.training.general.store import (
    UNLABELLED,
    Scene,
    inputs_of,
    read_round,
    row_type,
)
from policies.rocket2.training.objective import (
    Labels,
    cell_divergence,
    lies_on,
    step_losses,
    visibility_errors,
)
from policies.rocket2.training.start import grown, starting_network
from policies.training.cache import Collector, is_whole
from policies.training.distributed import single_process_device
from policies.training.loop import fit
from policies.training.runs import Run
from policies.training.trainer import Figures, Loss, NetworkTrainer, Round, Schedule

_SCENES = "scenes"
_HIDDEN_ACTION_SHARE = 0.1
_EARLIER_GOAL_STEPS = (10, 40)
_CALIBRATION_SCENES = 256


def train_general(
    make_world: WorldFactory,
    settings: GeneralSettings,
    folder: str | Path,
    device: str = "cpu",
    earlier: Sequence[Path] = (),
) -> Path:
    """Run a stage, or resume the one in the folder, and return the checkpoint's path.

    The scenes that it plays stay in the folder's ``scenes/``, for later stages. They are a cache.

    Args:
        earlier: the folders of stages whose scenes it also learns from.
    """
    place = single_process_device(device, "A general agent")
    require_worlds(make_world, settings.worlds)
    kept = [each for stage in earlier for each in _rounds_in(Path(stage))]
    if not (kept or settings.plays):
        raise ValueError("There is nothing to learn from: play some scenes, or name a stage.")
    network = starting_network(settings.checkpoint, settings.preset or "small", settings.seed)
    if settings.added_layers or settings.added_detail is not None:
        network = grown(network, settings.added_layers, settings.added_detail, settings.seed)
    trainer = GeneralTrainer(make_world, network, settings, place, kept)
    return fit(trainer, folder, asdict(settings) | {"earlier_rounds": len(kept)})


class Batch(NamedTuple):
    """Either kind may be missing. ``previous_known`` goes with the episodes: (episode, step)."""

    pairs: Pairs | None
    episodes: Episodes | None
    previous_known: Tensor | None


class GeneralTrainer(NetworkTrainer[Rocket2Network, Batch]):
    """Each round learns from all the scenes so far, and from those of ``earlier`` rounds."""

    def __init__(
        self,
        make_world: WorldFactory,
        network: Rocket2Network,
        settings: GeneralSettings,
        device: torch.device,
        earlier: Sequence[Path] = (),
    ) -> None:
        if not isinstance(network.vision, FusionVision):
            raise ValueError("This trains the paper's network: small or paper, not a pointer.")
        if settings.detail_alone and not network.vision.reads_pixels:
            raise ValueError("This network has no detail to train alone. Give added_detail.")
        for folder in earlier:
            if any(x.rows.dtype != row_type(network.vision) for x in read_round(folder)[:1]):
                raise ValueError(
                    f"The scenes of {folder.parents[1]} were kept for a network with other inputs, "
                    "such as one without the detail. Leave that stage out of --earlier."
                )
        self._settings, self._vision = settings, network.vision
        self._scenes: list[Scene] = []
        self._episodes: list[Glimpsed] = []
        self._play, self._earlier = functools.partial(collect_round, make_world, settings), earlier
        self._replay = deque[tuple[Sequence[Scene], list[Glimpsed]]](maxlen=settings.replay_rounds)
        self._rounds_added = 0
        self._newest: list[Scene] = []
        self.schedule = Schedule.of_rounds(settings.rounds, settings.updates_per_round)
        optimisers = muon_with_adam(network.to(device), settings.weight_decay, settings.precision)
        super().__init__(network, optimisers, settings.precision)

    def prepare(self, run: Run, resources: contextlib.ExitStack) -> None:
        collector = Collector(run, run.folder / _SCENES, self._play, self.schedule.rounds)
        self._collector = resources.enter_context(collector)
        replayed = [*deque(self._earlier, self._replay.maxlen)]
        for folder in track(replayed, "Reading earlier scenes"):
            self.add(read_round(folder))

    def add(self, scenes: Sequence[Scene]) -> None:
        """Learn from these too. Their episodes are glimpsed now, by the fusion as it stands."""
        settings, similarity = self._settings, self._vision.similarity
        # Seeded by the scenes, as a resumed run has added fewer rounds before them.
        rng = np.random.default_rng([settings.seed, sum(len(scene.rows) for scene in scenes)])
        if similarity is not None and not similarity.mean.any():
            sample = np.concatenate([x.rows[[0, -1]] for x in scenes[:_CALIBRATION_SCENES]])
            similarity.calibrate(inputs_of(sample, self.device)[0])
        glimpsed = []
        for scene in scenes:
            if scene.is_episode and settings.episodes_per_update:
                goals = settings.goals_per_episode
                with self.autocast:
                    glimpsed += glimpse_episode(self._vision, scene, goals, rng, self.device)
        self._replay.append((scenes, glimpsed))
        self._scenes = [each for kept, _ in self._replay for each in kept]
        self._episodes = [each for _, kept in self._replay for each in kept]
        self._episodes.sort(key=lambda each: len(each.rows))

    def batches(self, round: Round) -> Iterator[Batch]:
        if not self._settings.plays:
            yield from map(self.draw, round.updates)
            return
        unread = min(round.number + 1 - self._rounds_added, self._replay.maxlen or round.number + 1)
        with self._collector.latest(round.number, unread) as folders:
            for folder in folders:
                self._newest = read_round(folder)
                self.add(self._newest)
            self._rounds_added = round.number + 1
            yield from map(self.draw, round.updates)

    def draw(self, number: int) -> Batch:
        """Return the batch of the run's ``number``-th update."""
        settings, pairs = self._settings, None
        rng = np.random.default_rng([settings.seed, number])
        if count := settings.scenes_per_update:
            pairs = draw_pairs(draw_scenes(self._scenes, count, rng), rng, self.device)
        if not self._episodes:
            if pairs is None and settings.episodes_per_update:
                raise ValueError("There is no episode to learn from. Set episodes above 0.")
            return Batch(pairs, None, None)
        changes = settings.goal_change_share and rng.random() < settings.goal_change_share
        earlier_steps = int(rng.integers(*_EARLIER_GOAL_STEPS)) if changes else 0
        episodes = draw_episodes(self._episodes, settings.episodes_per_update, rng, earlier_steps)
        width = self.network.settings.width * self._vision.token_count
        kept = rng.random((len(episodes.codes), 1, width)) >= settings.summary_dropout
        gains = episodes.codes.new_tensor(kept / (1 - settings.summary_dropout))
        episodes.codes[..., :width] *= gains
        known = rng.random(episodes.real.shape) >= _HIDDEN_ACTION_SHARE
        return Batch(pairs, episodes, torch.as_tensor(known, device=self.device))

    def losses(self, batch: Batch) -> Generator[Loss, None, None]:
        with self.autocast:
            if batch.pairs is not None:
                means = self._pair_losses(batch.pairs)
                yield Loss(self._weighted(means), {f"pair_{name}": x for name, x in means.items()})
            if batch.episodes is not None:
                means = self._episode_losses(batch.episodes, batch.previous_known)
                yield Loss(self._weighted(means), means)

    def learning_rate(self, update: int) -> float:
        settings = self._settings
        decay_updates = max(settings.decay_rounds * settings.updates_per_round, 1)
        return scheduled_rate(settings.learning_rate, update, self.schedule.updates, decay_updates)

    def evaluate(self, round: Round) -> Figures:
        """Return how often the learner won the round's own scenes, in each kind of world."""
        played = [scene for scene in self._newest if scene.learner_won >= 0]
        worlds = dict.fromkeys(scene.world for scene in played)
        return {
            f"success_{x}": fmean(s.learner_won for s in played if s.world == x) for x in worlds
        }

    def save_policy(self, folder: Path, training: Mapping[str, Any]) -> None:
        save_network(self.network, folder, training=training)

    def _pair_losses(self, pairs: Pairs) -> dict[str, Tensor]:
        if self._settings.detail_alone:
            assert self._vision.similarity is not None
            # No cached features are read, so every other scene can be mirrored.
            views = torch.cat([pairs.views[::2], pairs.views[1::2].flip(-2)])
            masks = torch.cat([pairs.masks[::2], pairs.masks[1::2].flip(-1)])
            return self._similarity_losses(self._vision.similarity.of_detail_alone(views), masks)
        prediction, patches, glimpse = predict_pairs(self.network, pairs)
        losses = step_losses(self.network, prediction, pairs.labels)
        means = self._means(
            losses, prediction, pairs.labels, pairs.acts, torch.ones_like(pairs.acts)
        )
        if self._vision.similarity is not None:
            means |= self._similarity_losses(patches, pairs.masks)
            if self._settings.matching_weight and not pairs.points.isnan().all():
                means |= self._matching_losses(pairs, patches, glimpse)
        return means

    def _matching_losses(
        self, pairs: Pairs, patches: Tensor, glimpse: Glimpse
    ) -> dict[str, Tensor]:
        vision = self._vision
        assert vision.similarity is not None
        with torch.autocast(self.device.type, enabled=False):
            matches = true_matches(pairs.points[pairs.frames], pairs.points[pairs.goals])
        logits = vision.similarity.surroundings_logits(
            patches.flatten(0, 1), pairs.frames, pairs.goals
        )
        attention = vision.logits_across_views(glimpse)
        return {
            "similarity_matching": matching_loss(logits, matches),
            "fusion_matching": matching_loss(
                attention, vision.by_token(matches).expand_as(attention)
            ),
        }

    def _similarity_losses(self, patches: Tensor, masks: Tensor) -> dict[str, Tensor]:
        """Ask the same of the similarity alone, for every object and every two pictures.

        That costs almost nothing, as the pictures are encoded already.
        """
        assert self._vision.similarity is not None
        # The axes are (scene, goal picture, current picture, object).
        masks = self._vision.similarity.by_cell(masks)
        logits, masks = self._vision.similarity.logits(patches, masks), masks.flatten(3)
        present = logits.logsumexp(-1) - math.log(masks.shape[-1] / patches.shape[-2])
        visible = masks.sum(-1) > 0
        another = ~torch.eye(masks.shape[1], dtype=torch.bool, device=masks.device)
        asked = visible[:, :, None] & another[..., None]
        answered = asked & visible[:, None]
        return {
            "similarity_consistency": _mean(
                cell_divergence(logits, shares_of(masks)[:, None]), answered
            ),
            "similarity_visibility": _mean(visibility_errors(present, answered), asked),
        }

    def _episode_losses(self, episodes: Episodes, known: Tensor | None) -> dict[str, Tensor]:
        prediction = predict_episodes(self.network, episodes, known)
        losses = step_losses(self.network, prediction, episodes.labels)
        labelled = episodes.real & (episodes.labels.places[..., 0] != UNLABELLED)
        return self._means(losses, prediction, episodes.labels, episodes.real, labelled)

    def _means(
        self,
        losses: Mapping[str, Tensor],
        prediction: Prediction,
        labels: Labels,
        acts: Tensor,
        real: Tensor,
    ) -> dict[str, Tensor]:
        shown = real & labels.visible
        # Turning away from the target loses an episode, and a step towards something else does not.
        weights = acts * torch.where(labels.visible | ~real, 1.0, self._settings.unseen_weight)
        return {
            "cloning": _mean(losses["cloning"], weights),
            "consistency": _mean(losses["consistency"], shown),
            "visibility": _mean(losses["visibility"], real),
            "on_target": _mean(lies_on(prediction.point, labels.places), shown),
        }

    def _weighted(self, means: Mapping[str, Tensor]) -> Tensor:
        settings = self._settings
        weights = {
            "cloning": 1.0,
            "consistency": settings.consistency_weight,
            "visibility": settings.visibility_weight,
            "matching": settings.matching_weight,
        }
        terms = [
            weight * x for name, x in means.items() if (weight := weights.get(name.split("_")[-1]))
        ]
        return torch.stack(terms).sum()


def predict_pairs(network: Rocket2Network, pairs: Pairs) -> tuple[Prediction, Tensor, Glimpse]:
    """Return what is made of each pair with no memory, after the patches and the fusion's part."""
    vision = network.vision
    assert isinstance(vision, FusionVision)
    patches = vision.adapt(pairs.features, pairs.views)
    # Plain indexing has a far slower gradient.
    goal_views, frames = (
        patches.flatten(0, 1).index_select(0, x) for x in (pairs.goals, pairs.frames)
    )
    goals = vision.encode_goals(goal_views, pairs.goal_masks)
    # With the previous action hidden, the network knows that this is no episode's start.
    previous = goals.new_zeros(len(goals), 1, ACTION_VECTOR_SIZE)
    known = previous[..., 0].bool()
    glimpse = vision.glimpse(frames[:, None], goals)
    prediction, _ = network.remember(*vision.recall(glimpse), pairs.verbs, previous, None, known)
    return prediction, patches, glimpse


def predict_episodes(
    network: Rocket2Network, episodes: Episodes, previous_known: Tensor | None = None
) -> Prediction:
    assert isinstance(network.vision, FusionVision)
    recalled = network.vision.recall(Glimpse(episodes.codes))
    inputs = episodes.verbs, episodes.previous_actions
    return network.remember(*recalled, *inputs, previous_known=previous_known)[0]


def _mean(values: Tensor, counted: Tensor) -> Tensor:
    return (values * counted).sum() / counted.sum().clamp(min=1)


def _rounds_in(stage: Path) -> list[Path]:
    rounds = [x for x in sorted((stage / _SCENES).glob("round-????")) if is_whole(x)]
    if not rounds:
        raise ValueError(f"{stage} holds no scenes of an earlier stage.")
    return rounds
