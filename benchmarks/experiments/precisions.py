"""Measures what each lower precision does to ROCKET-2's actions, and to its success in Doom."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from benchmarks.core.episode import Episode
from benchmarks.core.evaluator import Trial, evaluate
from benchmarks.core.journal import journal_in
from benchmarks.core.paired import paired_difference
from benchmarks.core.report import print_table
from benchmarks.core.results import describe_processor, describe_system, write_results
from benchmarks.core.scores import score
from benchmarks.core.sections import Table
from benchmarks.core.settings import (
    EngineSettings,
    WorkerSettings,
    require_at_least,
)
from benchmarks.performance.drift import Drift, Outputs, drift
from benchmarks.performance.speed.release_weights import Size, load_policies, random_tensors
from envwrappers.registry import EnvFactory
from envwrappers.rollout import Rollout
from envwrappers.runtime.identity import identity_of
from envwrappers.runtime.progress import track
from policies import Rocket2Policy, checkpoints, pretrained_backbones
from policies.fast.precision import Precision, checked_device, offered_precisions


@dataclass(frozen=True, kw_only=True)
class Settings(EngineSettings, WorkerSettings):
    """Compare the lower precisions that a policy is offered in with float32."""

    least_episodes = 0

    policy: str = "nano"
    """A trained ROCKET-2: a preset, a checkpoint or a hub id."""
    episodes: int = 32
    """For each task and precision. 0 leaves out success."""
    drift_steps: int = 100
    """The most steps of each task's first episode to compare the distributions on."""
    full_size_steps: int = 3
    """The same, for the full-size network, which is untrained. 0 leaves it out."""
    real_backbones: bool = True
    """Give that its pretrained ViTs, from the hub. Their outliers are what rounding finds hard."""
    workers: int | None = None
    """Processes that share the work; 1 by default."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(self, drift_steps=1, full_size_steps=0)

    @property
    def usual_workers(self) -> int:
        return 1

    @functools.cached_property
    def precisions(self) -> list[Precision]:
        network = _make_agent(self, "float32").network
        return offered_precisions(network, checked_device(self.device))


def run(settings: Settings, out: Path) -> None:
    """Compare the distributions, play the episodes that the folder lacks, and write both."""
    drifts = _drifts(settings)
    print_table(_drift_table(drifts))
    episodes = measure_success(settings, out) if settings.episodes else {}
    results = {
        "settings": settings.record() | {"task": settings.tasks},
        "system": describe_system() | {"processor": describe_processor()["name"]},
        "drift": drifts,
        "success": {precision: score(played) for precision, played in episodes.items()},
        "change": {
            precision: paired_difference(played, episodes["float32"], "success")
            for precision, played in episodes.items()
            if precision != "float32"
        },
    }
    write_results(file := out / "precisions.json", results)
    if episodes:
        print_table(_success_table(episodes))
    print(f"Wrote {file}")


def measure_drift(
    policies: Mapping[Precision, Rocket2Policy], games: Sequence[EnvFactory], seed: int, steps: int
) -> dict[Precision, Drift]:
    """Let float32 play. The others see its frames and its actions, each with its own memory."""
    exact = policies["float32"]
    outputs: dict[Precision, list[Outputs]] = {precision: [] for precision in policies}
    for make_env in track(games, "Comparing distributions"):
        with make_env() as env:
            rollout, action = Rollout(env, seed, max_steps=steps), None
            for policy in policies.values():
                policy.reset(seed=seed)
            while not rollout.done:
                chosen = {name: each.act(rollout.obs, action) for name, each in policies.items()}
                for precision, policy in policies.items():
                    outputs[precision].append(vars(policy.last_inference))
                rollout.step(action := chosen["float32"])
    wanted = outputs.pop("float32")
    return {name: drift(wanted, found, exact.temperature or 1) for name, found in outputs.items()}


def measure_success(settings: Settings, out: Path) -> dict[Precision, list[Episode]]:
    digest = checkpoints.digest_of(checkpoints.locate(settings.policy))
    makers = {task: settings.env_factory(task) for task in settings.tasks}
    trials = [
        Trial(
            precision,
            task,
            make_env,
            functools.partial(_make_agent, settings, precision),
            settings.seeds,
            identity=identity_of(digest, settings.device, precision, make_env.identity),
        )
        for task, make_env in makers.items()
        for precision in settings.precisions
    ]
    with settings.make_workers() as workers:
        episodes = evaluate(trials, workers, journal_in(out))
    return {name: [e for e in episodes if e.condition == name] for name in settings.precisions}


def _make_agent(settings: Settings, precision: Precision, _: object = None) -> Rocket2Policy:
    if settings.worker_count != 1:
        torch.set_num_threads(1)
    return Rocket2Policy.load(settings.policy, settings.device, precision)


def _drifts(settings: Settings) -> dict[str, dict[Precision, Drift]]:
    seed, games = settings.seed, [settings.env_factory(task) for task in settings.tasks]
    trained = {each: _make_agent(settings, each) for each in settings.precisions}
    drifts = {settings.policy: measure_drift(trained, games, seed, settings.drift_steps)}
    if steps := settings.full_size_steps:
        real = pretrained_backbones() if settings.real_backbones else {}
        tensors = random_tensors(Size()) | real
        untrained = load_policies(tensors, settings.device, ["float32", "bfloat16"])
        name = "full size, real backbones" if real else "full size, random"
        drifts[name] = measure_drift(untrained, games, seed, steps)
    return drifts


def _drift_table(drifts: Mapping[str, Mapping[Precision, Drift]]) -> Table:
    return Table(
        ["weights", "precision", "steps", "mean moved", "most moved", "same likeliest"],
        [
            [name, precision, str(d.steps), *map("{:.1%}".format, shares)]
            for name, by_precision in drifts.items()
            for precision, d in by_precision.items()
            for shares in [(d.mean, d.largest, d.same_likeliest)]
        ],
    )


def _success_table(episodes: Mapping[Precision, Sequence[Episode]]) -> Table:
    rows = []
    for precision, played in episodes.items():
        result, compared = score(played), [""] * 3
        change = paired_difference(played, episodes["float32"], "success")
        if change and precision != "float32":
            bounds = " to ".join(f"{100 * each:+.1f}" for each in change.interval or ())
            compared = [str(change.ahead), str(change.behind), bounds]
        rows.append([precision, f"{result.successes} of {result.judged}", str(result), *compared])
    return Table(["precision", "won", "success", "gained", "lost", "change in points"], rows)
