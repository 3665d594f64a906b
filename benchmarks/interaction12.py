"""Runs a policy and its controls on the twelve interaction tasks."""

from __future__ import annotations

import functools
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import gymnasium as gym
import torch
import tyro

import policies
from benchmarks.evaluator import Trial, evaluate
from benchmarks.flags import (
    evaluation_seeds,
    require_at_least,
    require_known_tasks,
    workers_or,
)
from benchmarks.journal import identity_of
from benchmarks.mask_only import DOOM_BODY, MINETEST_BODY, Body, MaskOnlyScript
from benchmarks.prompted import note_searches, search_section, with_prompted_goals
from benchmarks.report import Report
from benchmarks.resumable import run_command
from envwrappers import FIRST_EVALUATION_SEED, CrossViewEnv
from envwrappers.base import DEFAULT_RESOLUTION, Agent
from envwrappers.interaction12 import Viewpoint
from envwrappers.registry import find_engine
from envwrappers.workers import Pinned, Workers
from envwrappers.workers.sharing import share_of_cores
from policies import checkpoints
from policies.precision import Precision
from policies.prompting import PromptSettings
from policies.rocket1.masks import MaskSettings, MaskSource, describe_masks


@dataclass(frozen=True)
class _Engine:
    """How the benchmark treats an engine.

    Attributes:
        body: for the mask-only script; ``None`` when the engine gives no masks.
        blind_resolution: for agents that see no frame, where a smaller one is quicker and the
            scene plays the same.
    """

    game: str
    caveat: str
    body: Body | None
    workers: int = 1
    blind_resolution: tuple[int, int] = DEFAULT_RESOLUTION


_COUNTERPARTS = (
    "These are {0} counterparts of the Minecraft Interaction Benchmark's tasks, run in {1}. "
    "Their scores do not compare with the ROCKET-2 paper's Minecraft scores."
)
_ENGINES = {
    "doom": _Engine("Doom", _COUNTERPARTS.format("Doom", "ViZDoom"), DOOM_BODY, 2, (256, 144)),
    "minetest": _Engine("Minetest", _COUNTERPARTS.format("Minetest", "real time"), MINETEST_BODY),
    "minestudio": _Engine(
        "Minecraft",
        "These are the benchmark's Minecraft scenes, and most of their judges are crossview's own. "
        "The engine gives no masks, so goals come from the tasks' text prompts, through a pointer "
        "and SAM 2. The scores do not strictly compare with the ROCKET-2 paper's.",
        body=None,
    ),
}
_CONDITIONS = {
    "policy": "The policy, with the task's own goal.",
    "decoy": "The policy, with a look-alike masked. One that follows the mask scores 0.",
    "mask-only": "A script that gets the mask and the interaction, and sees no frame.",
    "random": "Random buttons and camera moves.",
}
# These choose episodes, and where they are played and kept. A policy is known by its files.
_CHOICES = ("policy", "task", "viewpoint", "episodes", "seed", "out", "controls", "workers", "ray")
_ABOUT_CLIPS = (
    "The goal view is on the left, with its mask outlined. On the right, the dot is the predicted "
    "point and the bar is the visibility score, for policies that give them."
)


@dataclass(frozen=True)
class Settings:
    """Run a policy and its controls on the twelve interaction tasks."""

    policy: str = "nano"
    """nano, teacher, random, a checkpoint's path or a hub id."""
    task: tuple[str, ...] = ()
    """The tasks to run; all of the engine's by default."""
    viewpoint: tuple[Viewpoint, ...] = ("side",)
    """Where goals are drawn from."""
    episodes: int = 16
    """Episodes of each task in each condition."""
    seed: int = FIRST_EVALUATION_SEED
    """The first episode's seed. Seeds below 1000000 are for training, so 0, 1, 2, ... start at
    1000000, 2000000, 3000000, ... and share no episode."""
    out: Path | None = None
    """The folder for the report; a new one under runs/ by default. Name it again to resume."""
    env: Literal["doom", "minetest", "minestudio"] = "doom"
    """The engine."""
    python: str | None = None
    """MineStudio's interpreter, in place of the remembered one."""
    step_limit: int | None = None
    """Steps in an episode, in place of each task's own limit."""
    controls: bool = True
    """Also run the decoy mask, the mask-only script and random play."""
    mapping: Literal["calibrated", "paper"] = "calibrated"
    """How actions reach the engine; paper masks pitch in Doom."""
    device: str = "cpu"
    """Where a network runs."""
    precision: Precision = "float32"
    """A network's precision."""
    guidance: float = 0.0
    """ROCKET-2's classifier-free guidance."""
    workers: int | None = None
    """Processes that play episodes; 2 in Doom and 1 elsewhere by default."""
    renew_every: int = 30
    """In MineStudio, the steps between searches for the task's words; the paper has 30 and 90."""
    prompting: tyro.conf.OmitArgPrefixes[PromptSettings] = PromptSettings()
    rocket1: tyro.conf.OmitArgPrefixes[MaskSettings] = MaskSettings()
    ray: str | None = None
    """Run the workers on the Ray cluster at this HOST:PORT, or auto; by default all that fit."""

    def __post_init__(self) -> None:
        require_known_tasks(self.env, self.task, self.adapter.interaction_tasks)
        require_at_least(self, episodes=1, workers=1, seed=0, renew_every=1)
        if not self.viewpoint:
            raise ValueError("Give at least one viewpoint.")
        if self.policy == "teacher" and self.network_options:
            raise ValueError(f"The teacher is a script, so it takes no {[*self.network_options]}.")
        if self.python and self.env != "minestudio":
            raise ValueError(f"{self.env} runs in the current Python, so leave out --python.")
        renewal = ["renew_every"] if self.renew_every != Settings.renew_every else []
        if not self.is_prompted and (unused := renewal + self.prompting.changed()):
            flag = "--" + unused[0].replace("_", "-")
            raise ValueError(f"{self.env}'s tasks set their own goals, so leave out {flag}.")

    @property
    def is_prompted(self) -> bool:
        """Whether goals come from the tasks' text prompts, for want of masks."""
        return _ENGINES[self.env].body is None

    @property
    def adapter(self) -> type[CrossViewEnv]:
        return find_engine(self.env).load()

    @property
    def tasks(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.task)) or self.adapter.interaction_tasks

    @property
    def seeds(self) -> range:
        return evaluation_seeds(self.seed, self.episodes)

    @property
    def network_options(self) -> dict[str, Any]:
        """The options for ``policies.load`` that are not at their defaults."""
        values = {name: getattr(self, name) for name in ("device", "precision", "guidance")}
        return {name: value for name, value in values.items() if value != getattr(Settings, name)}

    @property
    def worker_count(self) -> int | None:
        return workers_or(_ENGINES[self.env].workers, self.workers, self.ray)

    def identity(self, checkpoint: str | None, condition: str, viewpoint: str | None) -> str:
        """Return a name that changes with anything that could change an episode's outcome."""
        rules = {name: value for name, value in asdict(self).items() if name not in _CHOICES}
        return identity_of(checkpoint or self.policy, condition, viewpoint, rules)


def run(settings: Settings, journal: Path | None = None) -> Report:
    """Play the episodes and return their report. ``journal`` is as for ``evaluate``."""
    engine = _ENGINES[settings.env]
    names = list(_CONDITIONS) if engine.body else ["policy", "random"]
    # Whatever is wrong with the policy or the engine should show before the run.
    pinned = Pinned(
        settings.policy, functools.partial(_load_policy, settings), "checkpoint_identity"
    )
    policy = pinned.get()
    sha256 = policy.checkpoint_sha256 if policy else None
    checkpoint = checkpoints.digest_of(checkpoints.locate(settings.policy)) if sha256 else None
    masks = settings.rocket1.source_for(policy, engine_knows_target=not settings.is_prompted)
    if masks == "engine":  # It marks the task's own target, whatever the goal says.
        names.remove("decoy")
    trials, conditions = [], {}
    for viewpoint in dict.fromkeys(settings.viewpoint) if engine.body else [None]:
        with _make_env(settings, masks, settings.tasks[0], viewpoint, "policy") as env:
            _make_agent(settings, pinned, "policy", env)
        for name in names if settings.controls else ["policy"]:
            condition = f"{name} ({viewpoint})" if viewpoint else name
            conditions[condition] = _CONDITIONS[name]
            if searches := settings.is_prompted and name == "policy":
                conditions[condition] = _prompted_condition(settings)
            trials += [
                Trial(
                    condition,
                    task,
                    functools.partial(_make_env, settings, masks, task, viewpoint, name),
                    functools.partial(_make_agent, settings, pinned, name),
                    settings.seeds,
                    reset_options={"decoy": True} if name == "decoy" else {},
                    clip=name == "policy",
                    take_notes=note_searches if searches else None,
                    identity=settings.identity(checkpoint, name, viewpoint),
                )
                for task in settings.tasks
            ]
    unused = ["out"] if settings.is_prompted else ["out", "renew_every", "prompting"]
    unused += [] if masks else ["rocket1"]
    record = {
        **{name: value for name, value in asdict(settings).items() if name not in unused},
        "task": settings.tasks,
        "seed": settings.seeds[0],
        "checkpoint_sha256": sha256,
        "temperature": getattr(policy, "temperature", None),
        "env_id": find_engine(settings.env).id,
        "resolution": DEFAULT_RESOLUTION,
        "blind_resolution": engine.blind_resolution,
        "action_mapping": settings.adapter.mappings[settings.mapping].to_dict(),
    }
    title = f"Interaction tasks in {engine.game}: {settings.policy}"
    caveat = engine.caveat
    if settings.adapter.mappings[settings.mapping].bindings["pitch"].fidelity == "dropped":
        caveat += " This mapping masks pitch, so the tasks that need it cannot be won."
    if masks:
        caveat += f" {describe_masks(masks)}"
    with Workers(settings.worker_count, settings.ray, device=settings.device) as workers:
        episodes = evaluate(trials, workers, journal)
    record["workers"] = workers.count
    sections = [search_section(episodes)] if settings.is_prompted else []
    return Report(
        title, caveat, conditions, record, episodes, sections=sections, about_clips=_ABOUT_CLIPS
    )


def _prompted_condition(settings: Settings) -> str:
    pointer = "OWL-ViT" if settings.prompting.molmo_url is None else "Molmo"
    return (
        f"The policy, with a goal that {pointer} and SAM 2 make from the task's words every "
        f"{settings.renew_every} steps."
    )


def _make_env(
    settings: Settings, masks: MaskSource | None, task: str, viewpoint: str | None, condition: str
) -> gym.Env[Any, Any]:
    blind = condition in ("mask-only", "random")
    masks = None if blind else masks
    arguments: dict[str, Any] = {
        "target_mask": True if masks == "engine" else None,
        "task": task,
        "viewpoint": viewpoint,
        "python": settings.python,
        "step_limit": settings.step_limit,
        "mapping": settings.mapping,
        "resolution": _ENGINES[settings.env].blind_resolution if blind else DEFAULT_RESOLUTION,
    }
    given = {name: value for name, value in arguments.items() if value is not None}
    env = gym.make(find_engine(settings.env).id, **given)
    if settings.is_prompted and not blind:
        env = with_prompted_goals(env, settings.prompting, settings.renew_every)
    return settings.rocket1.wrap(env, masks, settings.device) if masks else env


def _make_agent(
    settings: Settings,
    pinned: Pinned[policies.Policy | None],
    condition: str,
    env: gym.Env[Any, Any],
) -> Agent:
    if condition == "mask-only" and (body := _ENGINES[settings.env].body):
        return MaskOnlyScript(body)
    if condition == "random":
        return policies.RandomPolicy()
    if (policy := pinned.get()) is None:
        return env.get_wrapper_attr("make_teacher")(decoy=condition == "decoy")
    return policy


def _load_policy(settings: Settings) -> policies.Policy | None:
    """Return ``None`` for the teacher, which comes with its environment."""
    if settings.policy == "teacher":
        return None
    if settings.ray is None:
        cores = share_of_cores(settings.worker_count or 1)
        torch.set_num_threads(max(1, cores - 1))  # One is for the engine.
    return policies.load(settings.policy, **settings.network_options)


def _run_in(settings: Settings, out: Path) -> Report:
    return run(settings, out / "episodes.jsonl")


def main(arguments: list[str] | None = None, *, program: str | None = None) -> None:
    run_command("interaction12", Settings, _run_in, arguments, program)


if __name__ == "__main__":
    main()
