"""Who plays which map. A map's episodes share one engine, which is slow to start."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import gymnasium as gym

from benchmarks.core.controls import Column, Controlled
from benchmarks.core.evaluator import SceneSkipped, Trial
from benchmarks.core.mask_only import DOOM_LEVEL_BODY
from benchmarks.experiments.worlds.catalogue import World
from envwrappers.current_mask import CurrentMask

_SEEDS_TO_TRY = 3


@dataclass(frozen=True)
class MapFactory:
    """One map of a world. Calling it makes the environment."""

    world: World
    map: str
    step_limit: int | None
    has_engine_masks: bool

    def __call__(self) -> gym.Env[Any, Any]:
        world = self.world
        options: dict[str, Any] = {"controls": "scenario"}  # So that returns compare with others'.
        if world.task:
            options = {"task": world.task, "target": world.target}
            options["target_mask"] = self.has_engine_masks
        engine = gym.make(
            "CrossView-Doom-v0",
            scenario=world.scenario,
            map=self.map,
            step_limit=self.step_limit,
            **options,
        )
        env = Controlled(engine, map=self.map)
        return CurrentMask(env) if self.has_engine_masks else env


def plan_trials(
    world: World, columns: Sequence[Column], seeds: Sequence[int], step_limit: int | None = None
) -> list[Trial]:
    """Return a trial for each map, viewpoint and column that suits."""
    dealt = world.seeds_by_map(seeds)
    factory_of = functools.partial(_factory, world, step_limit)
    playable = _map_with_a_scene(world, dealt)
    columns = [column for column in columns if _suits(column, factory_of(playable, column))]
    trials = []
    for map, its_seeds in dealt.items():
        rules = world.file_digests(map), map, world.task, world.target, step_limit
        for viewpoint in world.viewpoints if world.task else [None]:
            for column in columns:
                trial = column.trial(
                    world.row(viewpoint),
                    factory_of(map, column),
                    its_seeds,
                    body=DOOM_LEVEL_BODY,
                    rules=rules,
                    reset_options={"viewpoint": viewpoint} if viewpoint else {},
                )
                trials.append(replace(trial, clip=trial.clip and seeds[0] in its_seeds))
    return trials


def _factory(world: World, step_limit: int | None, map: str, column: Column) -> MapFactory:
    needs_masks = column.player.needs_masks and not column.is_blind
    if needs_masks and not world.task:
        raise ValueError("ROCKET-1 needs a target's mask, and a scenario's own game has none.")
    return MapFactory(world, map, step_limit, needs_masks)


def _map_with_a_scene(world: World, dealt: Mapping[str, Sequence[int]]) -> str:
    """Refuse a task that no map has a target for now, and not after every seed was tried."""
    for map, seeds in dealt.items():
        for seed in seeds[:_SEEDS_TO_TRY]:
            try:
                with MapFactory(world, map, None, has_engine_masks=False)() as env:
                    env.reset(seed=seed)
                return map
            except SceneSkipped as error:
                cause = error
    raise ValueError(f"{world.name} cannot be played. {cause}")


def _suits(column: Column, factory: MapFactory) -> bool:
    with contextlib.closing(factory()) as env:
        return column.suits(env, DOOM_LEVEL_BODY, factory.has_engine_masks)
