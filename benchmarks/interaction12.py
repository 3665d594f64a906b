"""Runs a policy and its controls on the twelve interaction tasks."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

import gymnasium as gym
import tyro

from benchmarks.core.clips import ABOUT_CLIPS
from benchmarks.core.controls import CONTROLS, Column, Control, Controlled
from benchmarks.core.flags import (
    require_at_least,
    require_known_tasks,
    workers_or,
)
from benchmarks.core.mask_only import DOOM_BODY, MINETEST_BODY, Body
from benchmarks.core.players import Player, model_identity, network_options, threads_beside_engine
from benchmarks.core.prompted import note_searches, search_section, with_prompted_goals
from benchmarks.core.resumable import run_command
from benchmarks.evaluator import Trial, evaluate
from benchmarks.report import Report
from envwrappers import FIRST_EVALUATION_SEED, CrossViewEnv
from envwrappers.base import DEFAULT_RESOLUTION
from envwrappers.registry import find_engine
from envwrappers.tasks import Viewpoint, seed_range
from envwrappers.workers import Workers
from policies.fast.precision import Precision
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
_USUAL_CONTROLS: tuple[Control, ...] = tuple(name for name in CONTROLS if name != "no-goal")
# These choose who plays which episodes, and where they are played and kept.
_CHOICES = (
    *("policy", "precision", "guidance", "controls", "control"),
    *("task", "viewpoint", "episodes", "seed", "out", "workers", "ray"),
)


@dataclass(frozen=True)
class Settings:
    """Run a policy and its controls on the twelve interaction tasks."""

    policy: str = "nano"
    """small, nano, teacher, random, a checkpoint's path or a hub id."""
    task: tuple[str, ...] = ()
    """The tasks to run; all of the engine's by default."""
    viewpoint: tuple[Viewpoint, ...] = ("side",)
    """Where goals are drawn from."""
    episodes: int = 16
    """Episodes of each task in each condition."""
    seed: int = FIRST_EVALUATION_SEED
    """The first episode's seed. Those from 1000000 up are kept for evaluation."""
    out: Path | None = None
    """The folder for the report; a new one under runs/ by default. Name it again to resume."""
    env: Literal["doom", "minetest", "minestudio"] = "doom"
    """The engine."""
    python: str | None = None
    """MineStudio's interpreter, in place of the remembered one."""
    step_limit: int | None = None
    """Steps in an episode, in place of each task's own limit."""
    controls: bool = True
    """Also run the controls."""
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
    control: tuple[Control, ...] = _USUAL_CONTROLS
    """Which controls. Those that do not suit the engine or the policy are left out."""
    landmarks: bool = True
    """In Doom, keep the banners that tell look-alikes apart."""

    def __post_init__(self) -> None:
        require_known_tasks(self.env, self.task, self.adapter.interaction_tasks)
        require_at_least(self, episodes=1, workers=1, seed=0, renew_every=1)
        if not self.viewpoint:
            raise ValueError("Give at least one viewpoint.")
        if not (self.landmarks or self.env == "doom"):
            raise ValueError(f"Only Doom's tasks can do without landmarks, and not {self.env}'s.")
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
        return seed_range(self.seed, self.episodes)

    @property
    def worker_count(self) -> int | None:
        return workers_or(_ENGINES[self.env].workers, self.workers, self.ray)

    @property
    def rules(self) -> dict[str, Any]:
        """All but the player that could change an episode's outcome."""
        rules = {name: value for name, value in asdict(self).items() if name not in _CHOICES}
        models = self.prompting.segmenter, self.prompting.owl, self.rocket1.tracker
        return rules | {"models": [model_identity(source) for source in models]}


def run(settings: Settings, journal: Path | None = None) -> Report:
    """Play the episodes and return their report. ``journal`` is as for ``evaluate``."""
    engine = _ENGINES[settings.env]
    # Whatever is wrong with the policy or the engine should show before the run.
    threads = threads_beside_engine(settings.worker_count, settings.ray)
    player = Player(settings.policy, network_options(settings), threads)
    masks = settings.rocket1.source_for(player.policy, engine_knows_target=not settings.is_prompted)
    controls = dict.fromkeys(settings.control if settings.controls else ())
    columns = [Column(player, control) for control in (None, *controls)]
    trials, conditions = [], {}
    for viewpoint in dict.fromkeys(settings.viewpoint) if engine.body else [None]:
        for column, cells in plan_trials(settings, columns, viewpoint):
            name = column.heading if column.control else "policy"
            condition = f"{name} ({viewpoint})" if viewpoint else name
            searches = settings.is_prompted and not column.is_blind
            conditions[condition] = _prompted_condition(settings) if searches else column.meaning
            notes = note_searches if searches else None
            trials += [replace(cell, condition=condition, take_notes=notes) for cell in cells]
    unused = ["out"] if settings.is_prompted else ["out", "renew_every", "prompting"]
    unused += [] if masks else ["rocket1"]
    record = {
        **{name: value for name, value in asdict(settings).items() if name not in unused},
        "task": settings.tasks,
        "seed": settings.seeds[0],
        "checkpoint_sha256": player.checkpoint_sha256,
        "temperature": getattr(player.policy, "temperature", None),
        "env_id": find_engine(settings.env).id,
        "resolution": DEFAULT_RESOLUTION,
        "blind_resolution": engine.blind_resolution,
        "action_mapping": settings.adapter.mappings[settings.mapping].to_dict(),
    }
    title = f"Interaction tasks in {engine.game}: {settings.policy}"
    caveat = engine.caveat
    if settings.adapter.mappings[settings.mapping].bindings["pitch"].fidelity == "dropped":
        caveat += " This mapping masks pitch, so the tasks that need it cannot be won."
    if not settings.landmarks:
        caveat += " The scenes have no banners."
    if masks:
        caveat += f" {describe_masks(masks)}"
    with Workers(settings.worker_count, settings.ray, device=settings.device) as workers:
        episodes = evaluate(trials, workers, journal)
    record["workers"] = workers.count
    played = {episode.condition for episode in episodes}
    conditions = {name: meaning for name, meaning in conditions.items() if name in played}
    sections = [search_section(episodes)] if settings.is_prompted else []
    return Report(
        title, caveat, conditions, record, episodes, sections=sections, about_clips=ABOUT_CLIPS
    )


def plan_trials(
    settings: Settings, columns: Sequence[Column], viewpoint: str | None
) -> Iterator[tuple[Column, list[Trial]]]:
    """Yield each column that suits the engine and its player, with a trial for each task."""
    body, rules = _ENGINES[settings.env].body, (settings.rules, viewpoint)
    options = {} if settings.landmarks else {"landmarks": False}
    factories: dict[tuple[Any, ...], Callable[[], gym.Env[Any, Any]]] = {}
    for column in columns:
        masks = settings.rocket1.source_for(column.player.policy, not settings.is_prompted)
        trials = []
        for task in settings.tasks:
            key = None if column.is_blind else masks, task, viewpoint, column.is_blind
            make_env = factories.setdefault(key, functools.partial(_make_env, settings, *key))
            trials.append(
                column.trial(
                    task, make_env, settings.seeds, body=body, rules=rules, reset_options=options
                )
            )
        with trials[0].make_env() as env:
            if suits := column.suits(env, has_engine_masks=masks == "engine"):
                column.make_agent(body, env)
        if suits:
            yield column, trials


def _prompted_condition(settings: Settings) -> str:
    pointer = "OWL-ViT" if settings.prompting.molmo_url is None else "Molmo"
    return (
        f"The policy, with a goal that {pointer} and SAM 2 make from the task's words every "
        f"{settings.renew_every} steps."
    )


def _make_env(
    settings: Settings, masks: MaskSource | None, task: str, viewpoint: str | None, blind: bool
) -> gym.Env[Any, Any]:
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
    env: gym.Env[Any, Any] = Controlled(gym.make(find_engine(settings.env).id, **given))
    if settings.is_prompted and not blind:
        env = with_prompted_goals(env, settings.prompting, settings.renew_every)
    return settings.rocket1.wrap(env, masks, settings.device) if masks else env


def _run_in(settings: Settings, out: Path) -> Report:
    return run(settings, out / "episodes.jsonl")


def main(arguments: list[str] | None = None, *, program: str | None = None) -> None:
    run_command("interaction12", Settings, _run_in, arguments, program)


if __name__ == "__main__":
    main()
