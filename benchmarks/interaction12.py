"""Runs a policy and its controls on the twelve interaction tasks, in Doom."""

from __future__ import annotations

import functools
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import gymnasium as gym
import psutil
import torch
import tyro

import policies
from benchmarks.evaluator import Trial, evaluate
from benchmarks.mask_only import MaskOnlyScript
from benchmarks.report import Report
from envwrappers import FIRST_EVALUATION_SEED, INTERACTION12
from envwrappers.base import DEFAULT_RESOLUTION, Agent
from envwrappers.commands import reporting_errors
from envwrappers.doom import MAPPINGS, Teacher
from envwrappers.interaction12 import Viewpoint
from policies.precision import Precision

ENV_ID = "CrossView-Doom-v0"
CAVEAT = (
    "These are Doom counterparts of the Minecraft Interaction Benchmark, run in ViZDoom. "
    "Their scores do not compare with the ROCKET-2 paper's Minecraft scores."
)
# A scene plays the same at any resolution, so agents that see no frame get the quickest.
_BLIND_RESOLUTION = (256, 144)


@dataclass(frozen=True)
class Settings:
    """Run a policy and its controls on the twelve interaction tasks, in Doom."""

    policy: str = "nano"
    """nano, teacher, random, a checkpoint's path or a hub id."""
    task: tyro.conf.UseAppendAction[tuple[str, ...]] = ()
    """A task to run; repeat the flag for more. All twelve by default."""
    viewpoint: tuple[Viewpoint, ...] = ("side",)
    """Where goals are drawn from."""
    episodes: int = 16
    """Episodes of each task in each condition."""
    seed: int = FIRST_EVALUATION_SEED
    """The first episode's seed. Smaller seeds are for training, so they count on from 1000000."""
    out: Path | None = None
    """The folder for results.json and report.html; a new one under runs/ by default."""
    controls: bool = True
    """Also run the decoy mask, the mask-only script and random play."""
    mapping: Literal["calibrated", "paper"] = "calibrated"
    """How actions reach Doom; paper masks pitch."""
    device: str = "cpu"
    """Where a network runs."""
    precision: Precision = "float32"
    """A network's precision."""
    guidance: float = 0.0
    """ROCKET-2's classifier-free guidance."""
    workers: int = 2
    """Processes that play episodes. Results do not depend on it."""

    def __post_init__(self) -> None:
        if unknown := [task for task in self.task if task not in INTERACTION12]:
            raise ValueError(
                f"Unknown task {unknown[0]!r}; choose from {', '.join(INTERACTION12)}."
            )
        if self.episodes < 1 or self.workers < 1 or self.seed < 0 or not self.viewpoint:
            raise ValueError(
                "Give a viewpoint, episodes and workers above 0, and no negative seed."
            )

    @property
    def tasks(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.task)) or INTERACTION12

    @property
    def seeds(self) -> range:
        first = self.seed + (FIRST_EVALUATION_SEED if self.seed < FIRST_EVALUATION_SEED else 0)
        return range(first, first + self.episodes)


def run(settings: Settings) -> Report:
    """Play the episodes and return their report."""
    checkpoint_sha256 = None if settings.policy == "teacher" else _load(settings).checkpoint_sha256
    trials, conditions = [], {}
    for viewpoint in dict.fromkeys(settings.viewpoint):
        for name, agent, decoy, meaning in _CONDITIONS[: None if settings.controls else 1]:
            condition = f"{name} ({viewpoint})"
            conditions[condition] = meaning
            resolution = DEFAULT_RESOLUTION if agent == "policy" else _BLIND_RESOLUTION
            trials += [
                Trial(
                    condition,
                    task,
                    functools.partial(_make_env, settings, task, viewpoint, resolution),
                    functools.partial(_make_agent, settings, agent, decoy),
                    settings.seeds,
                    reset_options={"decoy": decoy},
                    clip=name == "policy",
                )
                for task in settings.tasks
            ]
    record = {
        **{name: value for name, value in asdict(settings).items() if name != "out"},
        "task": settings.tasks,
        "seed": settings.seeds[0],
        "checkpoint_sha256": checkpoint_sha256,
        "env_id": ENV_ID,
        "resolution": DEFAULT_RESOLUTION,
        "blind_resolution": _BLIND_RESOLUTION,
        "action_mapping": MAPPINGS[settings.mapping].to_dict(),
    }
    title = f"Twelve interaction tasks in Doom: {settings.policy}"
    return Report(title, CAVEAT, conditions, record, evaluate(trials, settings.workers))


# Column, agent, whether the mask is on a wrong object, and what the column means.
_CONDITIONS = (
    ("policy", "policy", False, "The policy, with the target masked."),
    ("decoy", "policy", True, "The policy, with a look-alike masked. Following masks scores 0."),
    ("mask-only", "mask-only", False, "A script that gets the mask and interaction, and no frame."),
    ("random", "random", False, "Random buttons and camera moves."),
)


def _make_env(
    settings: Settings, task: str, viewpoint: str, resolution: tuple[int, int]
) -> gym.Env[Any, Any]:
    return gym.make(
        ENV_ID, task=task, viewpoint=viewpoint, mapping=settings.mapping, resolution=resolution
    )


def _make_agent(settings: Settings, name: str, decoy: bool, env: gym.Env[Any, Any]) -> Agent:
    if name == "mask-only":
        return MaskOnlyScript()
    if name == "random":
        return policies.RandomPolicy()
    return Teacher(env, decoy) if settings.policy == "teacher" else _load(settings)


@functools.lru_cache(maxsize=1)
def _load(settings: Settings) -> policies.Policy:
    # Each worker's engine needs a core too.
    torch.set_num_threads(max(1, (psutil.cpu_count(logical=False) or 1) // (2 * settings.workers)))
    options = {
        name: value
        for name in ("device", "precision", "guidance")
        if (value := getattr(settings, name)) != getattr(Settings, name)
    }
    return policies.load(settings.policy, **options)


def main(arguments: list[str] | None = None) -> None:
    with reporting_errors():
        settings = tyro.cli(Settings, args=arguments)
        out = settings.out or Path("runs") / time.strftime("interaction12-%Y%m%d-%H%M%S")
        out = out.expanduser()
        out.mkdir(parents=True, exist_ok=True)  # A bad folder should fail before the run.
        report = run(settings)
        report.print()
        report.write(out)
        print(f"Wrote {out / 'report.html'} and {out / 'results.json'}")


if __name__ == "__main__":
    main()
