"""Trains on clips. The ``frames/`` in the run's folder are a cache.

A group's processes take whole passes in turn. Batch norm ties a pass's clips together, and such
networks often have one pass to a step, so for them each pass is split instead.
"""

from __future__ import annotations

import contextlib
import copy
import math
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from envwrappers.demos import Demo
from envwrappers.demos.problems import OnProblem, warn
from policies.blocks.temporal import Memory
from policies.blocks.vit import PostNormLayer
from policies.checkpoints import CONFIG_FILE, WEIGHTS_FILE
from policies.rocket2.loading import load_network
from policies.rocket2.network import Rocket2Network
from policies.rocket2.pointer import PointerVision
from policies.rocket2.policy import Rocket2Policy, save_network
from policies.rocket2.training.clips.settings import ClipSettings
from policies.rocket2.training.clips.sources import describe_clips, find_clips, split_clips
from policies.rocket2.training.clips.store import Batch, ClipStore, Excerpt, cache_clips
from policies.rocket2.training.objective import Labels, step_losses
from policies.training.distributed import SINGLE_PROCESS, ProcessGroup, process_group
from policies.training.loop import fit
from policies.training.runs import Run, holds_a_run
from policies.training.trainer import Figures, Loss, NetworkTrainer, Round, Schedule, seeded

Play = Callable[[Rocket2Policy], Mapping[str, float]]

_MAX_EVALUATED_CLIPS = 256


def train_on_clips(
    folders: Sequence[str | Path] | str | Path,
    out: str | Path,
    settings: ClipSettings = ClipSettings(),  # noqa: B008
    device: str = "cpu",
    play: Play | None = None,
    on_problem: OnProblem = warn,
) -> Path:
    """Train on the folders, or resume the run in ``out``, and return the checkpoint's path.

    Args:
        play: scores the policy after each round, with figures for the log.
    """
    with process_group(device) as (group, place):
        sources = [folders] if isinstance(folders, str | Path) else folders
        clips = group.on_main(lambda: find_clips(sources, on_problem))
        # A resumed run has its own weights, and what it started from may be gone.
        own = Path(out).expanduser() / "policy"
        resumes = holds_a_run(out) and all((own / x).exists() for x in (CONFIG_FILE, WEIGHTS_FILE))
        network = load_network(own)[0] if resumes else settings.starting_network()
        trainer = ClipTrainer(network, clips, settings, place, group, play, on_problem)
        data = group.on_main(lambda: describe_clips(clips))
        return fit(trainer, out, asdict(settings) | asdict(trainer.recipe) | data)


class Passes(NamedTuple):
    """An update's excerpts, in the sets that run at once, and the seed of their dropout."""

    store: ClipStore
    excerpts: list[list[Excerpt]]
    seed: int

    @property
    def frames(self) -> int:
        return sum(excerpt.steps for each in self.excerpts for excerpt in each)


class ClipTrainer(NetworkTrainer[Rocket2Network, Passes]):
    """The losses that it logs are unweighted means over frames."""

    cache_name = "frames"

    def __init__(
        self,
        network: Rocket2Network,
        clips: Sequence[Demo],
        settings: ClipSettings,
        device: torch.device,
        group: ProcessGroup = SINGLE_PROCESS,
        play: Play | None = None,
        on_problem: OnProblem = warn,
    ) -> None:
        self._clips, self._settings = clips, settings
        self._play, self._on_problem = play, on_problem
        self.recipe = recipe = settings.recipe_for(network.settings)
        self.schedule = Schedule.of_rounds(settings.rounds, settings.updates_per_round)
        self._splits_passes = any(isinstance(x, nn.BatchNorm2d) for x in network.modules())
        count, per_pass = recipe.clips_per_update, recipe.clips_per_pass
        if self._splits_passes:
            advice = "change clips_per_update and clips_per_pass"
            group.require_work_for_all(count % per_pass or per_pass, "clips in a pass", advice)
        else:
            group.require_work_for_all(
                math.ceil(count / per_pass), "passes", "lower clips_per_pass"
            )
        trained = [x for x in network.to(device).parameters() if x.requires_grad]
        optimiser = torch.optim.AdamW(trained, weight_decay=recipe.weight_decay, fused=True)
        super().__init__(network, [optimiser], recipe.precision, group)

    def prepare(self, run: Run, resources: contextlib.ExitStack) -> None:
        entries = self.group.on_main(lambda: self._fill_cache(run.folder / self.cache_name))
        self._training, self._held_out = (ClipStore(x, self.recipe, self.device) for x in entries)

    def batches(self, round: Round) -> Iterator[Passes]:
        recipe, store = self.recipe, self._training
        for number in round.updates:
            rng = np.random.default_rng([self._settings.seed, number])
            seed, clips = rng.integers(2**62).item(), store.draw(recipe.clips_per_update, rng)
            yield Passes(store, self._excerpts(store, clips, rng, recipe.no_goal_share), seed)

    def losses(self, batch: Passes) -> Generator[Loss, None, None]:
        recipe = self.recipe
        weights = {
            "cloning": 1.0,
            "consistency": recipe.consistency_weight,
            "visibility": recipe.visibility_weight,
        }
        self.network.train()
        with _dropping_out(self.network, recipe.fusion_dropout):
            for losses in self._windows(batch):
                total = torch.stack([weights[name] * loss for name, loss in losses.items()]).sum()
                means = {name: loss / batch.frames for name, loss in losses.items()}
                yield Loss(total * recipe.loss_scale / recipe.clips_per_update, means)

    def learning_rate(self, update: int) -> float:
        return self.recipe.rate(update, self.schedule.updates)

    def update(self, batch: Passes, number: int) -> Figures:
        started, figures = time.perf_counter(), super().update(batch, number)
        speed = batch.frames / (time.perf_counter() - started)
        return figures | {"throughput/frames_per_second": speed}

    def evaluate(self, round: Round) -> Figures:
        scores: Figures = {}
        if self._held_out:
            scores |= {f"held_out_{k}": x for k, x in self.mean_losses(self._held_out).items()}
        if self._play and self.group.is_main:
            scores |= self._play(Rocket2Policy(copy.deepcopy(self.network), device=self.device))
        return scores

    @torch.no_grad()
    def mean_losses(self, store: ClipStore) -> Figures:
        """Measure on the same excerpts and goals each time."""
        self.network.eval()
        rng, means = np.random.default_rng(0), defaultdict[str, float](float)
        clips = rng.permutation(len(store))[:_MAX_EVALUATED_CLIPS]
        passes = Passes(store, self._excerpts(store, clips, rng, no_goal_share=0), seed=0)
        for losses in self._windows(passes):
            for name, loss in losses.items():
                means[name] += loss.item() / passes.frames
        return self.group.sum_figures(means)

    def save_policy(self, folder: Path, training: Mapping[str, Any]) -> None:
        save_network(self.network, folder, training=training)

    def _fill_cache(self, folder: Path) -> tuple[list[Path], list[Path]]:
        """Return the entries of the clips to learn from, and of those held out."""
        settings = self._settings
        parts = split_clips(self._clips, settings.held_out_share, settings.seed)
        training, held_out = (
            cache_clips(part, self.network, folder / name, self._on_problem)
            for name, part in zip(("training", "held-out"), parts, strict=True)
        )
        if not training:
            raise ValueError(f"None of the {len(parts[0])} clips to learn from can be used.")
        if settings.held_out_share and not held_out:
            print("Too few recordings to hold any out; raise --held-out-share.", file=sys.stderr)
        return training, held_out

    def _excerpts(
        self, store: ClipStore, clips: np.ndarray, rng: np.random.Generator, no_goal_share: float
    ) -> list[list[Excerpt]]:
        per_pass = self.recipe.clips_per_pass
        firsts = range(0, len(clips), per_pass)
        return [store.excerpts(clips[x : x + per_pass], rng, no_goal_share) for x in firsts]

    def _windows(self, passes: Passes) -> Iterator[dict[str, Tensor]]:
        """Yield the summed losses of each of this process's windows."""
        recipe, training, group = self.recipe, self.network.training, self.group
        splits = training and self._splits_passes
        for turn, chosen in enumerate(passes.excerpts):
            if not splits and turn % group.size != group.rank:
                continue
            share = group.shard(len(chosen)) if splits else slice(None)
            batch, memory = passes.store.batch(chosen, share), None
            with seeded(passes.seed + turn, self.device):  # The same in whichever process.
                for start in range(0, batch.real.shape[1], recipe.window_steps):
                    window = batch.window(slice(start, start + recipe.window_steps))
                    draws = torch.rand(len(chosen), window.real.shape[1], device=self.device)
                    known = draws[share] >= recipe.hidden_action_share * training
                    with self.autocast:
                        losses, memory = _summed_losses(self.network, window, memory, known)
                    yield losses


def _summed_losses(
    network: Rocket2Network, batch: Batch, memory: Memory | None, previous_known: Tensor | None
) -> tuple[dict[str, Tensor], Memory]:
    """Return the paper's three losses, each summed over the steps."""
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
