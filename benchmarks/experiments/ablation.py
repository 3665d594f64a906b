"""ROCKET-2's Table 3: cloning alone, plus the visibility loss, plus the consistency loss."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

import gymnasium as gym
import torch

import policies
from benchmarks.core.command import output_folder
from benchmarks.core.episode import Episode
from benchmarks.core.evaluator import Trial, evaluate
from benchmarks.core.journal import journal_in
from benchmarks.core.report import Report
from benchmarks.core.scores import percent, score, students_interval
from benchmarks.core.sections import Section, Table
from benchmarks.core.settings import (
    EpisodeSettings,
    WorkerSettings,
    require_at_least,
    require_known_tasks,
)
from envwrappers import INTERACTION12
from envwrappers.base import DEFAULT_RESOLUTION
from envwrappers.doom.practice import practice_world
from envwrappers.doom.training_envs import task_with_teacher
from envwrappers.runtime.identity import identity_of
from envwrappers.tasks import Viewpoint
from policies import Rocket2TrainingSettings as TrainingSettings
from policies.fast.precision import checked_device

_RESOLUTIONS = {"nano": (256, 144), "small": DEFAULT_RESOLUTION}  # What training plays at.
_IMAGES_PER_SCENE = 22  # What a scene's pairs cost small, in nano's frames.


@dataclass(frozen=True)
class _Variant:
    folder: str
    meaning: str
    has_visibility: bool
    has_consistency: bool
    papers_success: float


_VARIANTS = {
    "cloning": _Variant("cloning", "The cloning loss alone.", False, False, 0.65),
    "+ visibility": _Variant("visibility", "That, and target visibility.", True, False, 0.71),
    "+ consistency": _Variant("consistency", "Both, and cross-view consistency.", True, True, 0.94),
}
_CAVEAT = (
    "Small networks, trained briefly from scripted teachers in Doom. The table shows how fast each "
    "variant learns, and not where it would end up. "
)
_CONSISTENCIES = {
    "nano": "Consistency here is nano's, which has more labels than the paper's: cells and boxes "
    "of all look-alikes, and each one's landmark.",
    "small": "Consistency here is a heat map and a box, for any object that shows in two views.",
}


@dataclass(frozen=True, kw_only=True)
class Settings(EpisodeSettings, WorkerSettings):
    """Train a network with one, two and three of ROCKET-2's losses, and play each."""

    preset: Literal["nano", "small"] = "nano"
    """The pointer, or the paper's own network."""
    task: tuple[str, ...] = ("navigate_village", "mine_emerald", "interact_chest")
    """The tasks to learn and play; by default the paper's three."""
    training_seeds: int = 3
    """Runs of each variant. The variants of one seed share their first weights and every batch."""
    scenes: int = 360
    """Scenes that the teachers play for each training seed."""
    updates: int = 400
    """Gradient steps in each run."""
    images_per_update: int = 88
    """Frames and goal views in one gradient step."""
    viewpoint: Viewpoint = "first"
    """Where the evaluation's goals are drawn from; first is the paper's protocol."""
    episodes: int = 16
    """Episodes of each task, for each run."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_known_tasks("doom", self.task, INTERACTION12)
        require_at_least(self, training_seeds=1, updates=1)
        require_at_least(self, scenes=2 * len(self.task))
        self.training(_VARIANTS["cloning"], 0)

    def training(self, variant: _Variant, seed: int) -> TrainingSettings:
        return TrainingSettings(
            tasks=tuple(dict.fromkeys(self.task)),
            # Otherwise the first variant could not learn to point at all.
            cloning_trains_pointer=True,
            rounds=1,
            teacher_rounds=1,
            decay_rounds=1,
            episodes_per_round=self.scenes,
            updates_per_round=self.updates,
            images_per_update=self.images_per_update,
            visibility_weight=TrainingSettings.visibility_weight * variant.has_visibility,
            consistency_weight=TrainingSettings.consistency_weight * variant.has_consistency,
            seed=seed,
        )


def run(settings: Settings, out: Path) -> Report:
    """Train and play, doing only what the folder lacks."""
    checked_device(settings.device)
    seeds = range(settings.training_seeds)
    with settings.make_workers() as workers:
        train = functools.partial(_train_variants, settings, out=output_folder(out, "ablation"))
        trained = dict(workers.run("Training seeds", train, seeds, writes=out))
        make_envs = {task: functools.partial(_make_env, settings, task) for task in settings.task}
        trials = [
            Trial(
                name,
                task,
                make_env,
                functools.partial(_make_agent, folder),
                settings.seeds,
                take_notes=functools.partial(_note_training_seed, seed),
                identity=identity_of(sha256, settings.viewpoint, settings.step_limit),
            )
            for seed in seeds
            for name, (folder, sha256) in trained[seed].items()
            for task, make_env in make_envs.items()
        ]
        episodes = evaluate(trials, workers, journal_in(out))
    record = settings.record()
    record["workers"] = workers.count
    conditions = {name: variant.meaning for name, variant in _VARIANTS.items()}
    title = "ROCKET-2's auxiliary losses, in Doom"
    return Report(
        title,
        _CAVEAT + _CONSISTENCIES[settings.preset],
        conditions,
        record,
        episodes,
        sections=[seed_section(episodes)],
    )


def seed_section(episodes: Sequence[Episode]) -> Section:
    """Compare the variants with the training run as the unit, as its episodes share one network."""
    seeds = sorted({episode.notes["training_seed"] for episode in episodes if episode.notes})
    rows, data = [], {}
    for name, variant in _VARIANTS.items():
        own = [each for each in episodes if each.condition == name and each.notes]
        rates = [score([e for e in own if e.notes["training_seed"] == s]).rate for s in seeds]
        judged = [rate for rate in rates if rate is not None]
        mean, interval = (fmean(judged) if judged else None), _interval(judged, score(own).interval)
        data[name] = {"by_training_seed": rates, "mean": mean, "interval": interval}
        bounds = "-".join(map(percent, interval)) if interval else "-"
        rows.append([name, *map(percent, (*rates, mean)), bounds, percent(variant.papers_success)])
    header = ["Losses", *(f"seed {seed}" for seed in seeds), "mean", "95% interval", "the paper"]
    text = (
        "The table above pools the runs, so its intervals leave out the luck of training. These "
        "are Student's t over the runs, and never narrower than those. The paper's figures are "
        "from Minecraft."
    )
    return Section("training_seeds", "By training seed", text, [Table(header, rows)], data=data)


def _interval(
    rates: Sequence[float], pooled: tuple[float, float] | None
) -> tuple[float, float] | None:
    """Runs that happen to tie would give Student's interval no width, so it includes Wilson's."""
    if len(rates) < 2 or pooled is None:
        return None
    low, high = students_interval(rates)
    return min(low, pooled[0]), max(high, pooled[1])


def _train_variants(settings: Settings, seed: int, out: Path) -> dict[str, tuple[Path, str | None]]:
    """Return each variant's checkpoint and its SHA-256."""
    torch.set_num_threads(1)
    trained = {}
    for name, variant in _VARIANTS.items():
        folder = _train(settings, variant, seed, out / f"seed-{seed}")
        trained[name] = folder, policies.load(folder).checkpoint_sha256
    return trained


def _train(settings: Settings, variant: _Variant, seed: int, out: Path) -> Path:
    """The variants of a seed share the teachers' scenes, which the first of them plays."""
    own, device = out / variant.folder, settings.device
    if settings.preset == "nano":
        training = settings.training(variant, seed)
        return policies.train_rocket2(task_with_teacher, training, own, device, out / "episodes")
    tasks = tuple(dict.fromkeys(settings.task))
    general = policies.GeneralSettings(
        worlds=tasks,
        rounds=1,
        stills=0,
        episodes=settings.scenes // len(tasks),
        copies=0,
        updates_per_round=settings.updates,
        scenes_per_update=max(settings.images_per_update // _IMAGES_PER_SCENE, 1),
        episodes_per_update=0,
        decay_rounds=1,
        visibility_weight=float(variant.has_visibility),
        consistency_weight=float(variant.has_consistency),
        seed=seed,
    )
    first = out / _VARIANTS["cloning"].folder / "fusion"
    if own != first.parent:
        general = replace(general, episodes=0)
    earlier = [] if general.episodes else [first]
    fused = policies.train_general(practice_world, general, own / "fusion", device, earlier)
    memory = replace(
        general, checkpoint=str(fused), episodes=0, scenes_per_update=0, episodes_per_update=8
    )
    return policies.train_general(practice_world, memory, own / "memory", device, [first])


def _make_env(settings: Settings, task: str) -> gym.Env[Any, Any]:
    options: dict[str, Any] = {"viewpoint": settings.viewpoint, "step_limit": settings.step_limit}
    return gym.make(
        "CrossView-Doom-v0", task=task, resolution=_RESOLUTIONS[settings.preset], **options
    )


def _make_agent(folder: Path, env: gym.Env[Any, Any]) -> policies.Policy:
    torch.set_num_threads(1)
    return policies.load(folder)


def _note_training_seed(seed: int, agent: Any, events: Any) -> dict[str, int]:
    return {"training_seed": seed}
