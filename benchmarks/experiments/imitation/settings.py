"""The comparison's flags, and what is played in each engine.

Minecraft's figures are those of the S-BC paper's section 4.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, get_args

from benchmarks.core.settings import (
    EngineSettings,
    WorkerSettings,
    require_at_least,
)
from benchmarks.judges import CREATIVE_PROMPTS
from envwrappers import IMITATION5
from envwrappers.base import DEFAULT_RESOLUTION, checked_resolution
from envwrappers.doom.scenario_teachers import TAUGHT_SCENARIOS
from envwrappers.minedojo import SBC_TASKS
from envwrappers.minetest.tasks import IMITATION_TASKS as MINETEST_TASKS
from envwrappers.registry import EnvFactory, engine_name
from envwrappers.tasks import seed_range
from policies.fast.precision import MixedPrecision

CAVE_TASK = "find_cave"
#: One seed gives these the same scene in Doom.
SWAP_TASKS = {"harvest_log": "Log", "harvest_seed": "Seeds"}
#: The task that a shipped encoder never saw.
HELD_OUT_TASKS = dict.fromkeys(("vpt-nano", "vpt-nano-maps"), "combat_spider")
FIND_CAVE_WORLDS = 20
#: A scenario that has no time limit gets the minute that the others have.
ADDED_STEP_LIMITS = {"take_cover": 1200}
MAX_DEMO_SETS = 10

Method = Literal["sbc", "bc", "gail", "vpt", "random"]

METHODS: tuple[Method, ...] = get_args(Method)
CONTROLS: tuple[Method, ...] = ("vpt", "random")

_ENGINES_OF_FLAGS = {
    "mineclip": ("minedojo",),
    "worlds": ("minerl",),
}


@dataclass(frozen=True)
class Budget:
    """The size of a run. ``gail_steps`` of ``None`` leaves GAIL its own default."""

    episodes: int
    demo_counts: tuple[int, ...]
    gail_steps: int | None = None


@dataclass(frozen=True)
class Protocol:
    """How the comparison treats an engine.

    Attributes:
        usual, full: the budgets without and with ``--full``.
        bc_options, gail_options: in place of the methods' defaults.
    """

    game: str
    caveat: str
    tasks: tuple[str, ...]
    usual: Budget
    full: Budget
    resolution: tuple[int, int] = DEFAULT_RESOLUTION
    bc_options: Mapping[str, Any] = field(default_factory=dict)
    gail_options: Mapping[str, Any] = field(default_factory=dict)


_APPENDIX_D_COUNTS = (10, 25, 50, 100)
_MINECRAFT_GAIL_STEPS = 32_768


def _minecraft(caveat: str, tasks: tuple[str, ...], episodes: int) -> Protocol:
    return Protocol(
        "Minecraft",
        caveat,
        tasks,
        Budget(episodes, (100,), _MINECRAFT_GAIL_STEPS),
        Budget(episodes, _APPENDIX_D_COUNTS, _MINECRAFT_GAIL_STEPS),
        bc_options={"epochs": 2},
        # Each game takes gigabytes, and the paper names no cloned start.
        gail_options={"envs": 1, "rollout_steps": 512, "cloning_updates": 0},
    )


PROTOCOLS = {
    "doom": Protocol(
        "Doom",
        "These are Doom counterparts of the S-BC paper's tasks, run in ViZDoom. Their scores do "
        "not compare with the paper's Minecraft scores.",
        IMITATION5,
        Budget(episodes=5, demo_counts=(10,), gail_steps=4096),
        Budget(episodes=50, demo_counts=_APPENDIX_D_COUNTS),
        resolution=(256, 144),
    ),
    "minetest": Protocol(
        "Minetest",
        "This is a Minetest counterpart of one of the S-BC paper's tasks. Its scores do not "
        "compare with the paper's Minecraft scores.",
        MINETEST_TASKS,
        Budget(episodes=6, demo_counts=(10,), gail_steps=4096),
        Budget(episodes=50, demo_counts=_APPENDIX_D_COUNTS),
        resolution=(256, 144),
        gail_options={"envs": 1, "rollout_steps": 512},  # Games that do not wait cannot take turns.
    ),
    "minedojo": _minecraft(
        "This is the S-BC paper's MineDojo protocol, with fast resets, which cannot be repeated. "
        "The paper names no biome or equipment, so the combat variants are crossview's choice.",
        tuple(SBC_TASKS),
        episodes=100,
    ),
    "minerl": _minecraft(
        "This is the S-BC paper's FindCave protocol: ESC is disabled, and a classifier must see a "
        "cave in more than 100 frames in a row. The authors picked worlds with caves, which they "
        "do not list, and checked the classifier's verdicts by hand.",
        (CAVE_TASK,),
        episodes=FIND_CAVE_WORLDS * 10 * 3,  # Ten episodes in each world, in each of three runs.
    ),
}


@dataclass(frozen=True, kw_only=True)
class Settings(EngineSettings, WorkerSettings):
    """Compare S-BC, BC and GAIL on the same demonstrations, beside untuned VPT and random play."""

    full: bool = False
    """Use 10, 25, 50 and 100 demonstrations. In Doom, also play 50 episodes and train GAIL out."""
    method: tuple[Method, ...] = METHODS
    """The agents to run. vpt is the encoder's own policy, untuned."""
    demo_counts: tuple[int, ...] = ()
    """How many demonstrations the agents get. The largest count fills the main table."""
    demo_sets: int = 1
    """Separate sets of demonstrations. Each makes its own agents, which share out the episodes."""
    ablate: tuple[Literal["sbc", "bc", "gail"], ...] = ("sbc", "bc", "gail")
    """The methods that get every count. The others get only the largest, which saves training."""
    episodes: int | None = None  # type: ignore[assignment]
    """Episodes of each task, for each player; by default as many as the budget has."""
    encoder: str | None = None
    """The VPT behind every method, or for S-BC alone any encoder; by default vpt-nano-maps."""
    bc_epochs: int | None = None
    """BC's passes over the demonstrations."""
    gail_steps: int | None = None
    """GAIL's environment steps, for each agent."""
    precision: MixedPrecision = "float32"
    """Of S-BC's encoder, and of BC's and GAIL's training."""
    swap: bool = True
    """In Doom, also give S-BC each harvest task with the other's folder."""
    demos: Path | None = None
    """A folder with a folder of demonstrations for each task. By default a teacher's."""
    cave_classifier: Path | None = None
    """The checkpoint that judges find_cave in MineRL, and labels the map of latents."""
    mineclip: Path | None = None
    """The weights that grade MineDojo's find_ocean and dig_hole."""
    worlds: tuple[int, ...] = ()
    """MineRL's world seeds, which the episodes go round; the first 20 episodes' by default."""
    resolution: tuple[int, int] | None = None
    """Width and height of the frames; by default 640 360 in Minecraft, and 256 144 elsewhere."""
    threads: int = 1
    """Torch's threads in each worker."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "env", engine_name(self.env))
        for flag, engines in _ENGINES_OF_FLAGS.items():
            if getattr(self, flag) and self.env not in engines:
                raise ValueError(f"--{flag} is for {' and '.join(engines)}, not {self.env}.")
        super().__post_init__()
        require_at_least(self, bc_epochs=1, gail_steps=1, threads=1, demo_sets=1)
        if self.demo_sets > (most := min(MAX_DEMO_SETS, len(self.seeds))):
            raise ValueError(
                f"demo_sets is at most {most}, as each set needs an episode and seeds of its own."
            )
        if self.demo_sets > 1 and self.demos:
            raise ValueError("--demos is one set of demonstrations, so leave out --demo-sets.")
        checked_resolution(self.frame_size)
        if not self.method or not set(self.method) <= set(METHODS):
            raise ValueError(f"Give one or more methods out of {', '.join(METHODS)}.")
        if min(self.counts) < 1:
            raise ValueError(f"demo_counts must be at least 1, not {min(self.counts)}.")
        if min(self.worlds, default=0) < 0:
            raise ValueError(f"worlds must be at least 0, not {min(self.worlds)}.")
        if self.is_minecraft and (needs := self._missing_for_minecraft()):
            raise ValueError(f"--env {self.env} needs:" + "".join(f"\n  {x}" for x in needs))

    def _missing_for_minecraft(self) -> list[str]:
        needs = []
        if self.learners and not self.demos:
            needs.append("--demos FOLDER, since Minecraft has no scripted teacher")
        if self.uses_encoder and not self.encoder:
            needs.append("--encoder, such as VPT's foundation-model-1x.weights")
        if CAVE_TASK in self.tasks and not self.cave_classifier:
            needs.append("--cave-classifier, which benchmarks/cave_classifier.py trains")
        if (creative := [x for x in self.tasks if x in CREATIVE_PROMPTS]) and not self.mineclip:
            needs.append(f"--mineclip for {' and '.join(creative)}, or other tasks in --task")
        return needs

    @property
    def is_minecraft(self) -> bool:
        """Whether the paper's own protocol is followed, with its resets and its judges."""
        return self.env in ("minedojo", "minerl")

    @functools.cached_property
    def protocol(self) -> Protocol:
        if self.env in PROTOCOLS:
            return PROTOCOLS[self.env]
        caveat = "These are not the S-BC paper's tasks, so the scores do not compare with its own."
        tasks = tuple(super().usual_tasks)
        return replace(PROTOCOLS["doom"], game=self.profile.game, caveat=caveat, tasks=tasks)

    @property
    def known_tasks(self) -> Sequence[str] | None:
        if self.is_minecraft:
            return [*self.protocol.tasks, *self.engine.outside_tasks()]
        known = super().known_tasks
        return [*known, *TAUGHT_SCENARIOS] if known and self.env == "doom" else known

    @property
    def scenarios(self) -> list[str]:
        """The tasks that are stock scenarios' own games, and so are scored by their returns."""
        return [x for x in self.tasks if self.env == "doom" and x in TAUGHT_SCENARIOS]

    def env_factory(self, task: str, **options: Any) -> EnvFactory:
        if task not in self.scenarios:
            return super().env_factory(task, **options)
        options["step_limit"] = self.step_limit or ADDED_STEP_LIMITS.get(task)
        factory = super().env_factory(task, scenario=task, controls="scenario", **options)
        return replace(factory, task=None)

    @property
    def usual_tasks(self) -> Sequence[str]:
        return self.protocol.tasks

    @property
    def budget(self) -> Budget:
        return self.protocol.full if self.full else self.protocol.usual

    @property
    def methods(self) -> tuple[Method, ...]:
        return tuple(method for method in METHODS if method in self.method)

    @property
    def learners(self) -> tuple[Method, ...]:
        """The chosen methods that take demonstrations."""
        return tuple(method for method in self.methods if method not in CONTROLS)

    @property
    def uses_encoder(self) -> bool:
        return self.methods != ("random",)

    @property
    def encoder_source(self) -> str:
        return self.encoder or "vpt-nano-maps"

    @property
    def counts(self) -> tuple[int, ...]:
        return tuple(sorted(set(self.demo_counts or self.budget.demo_counts)))

    def counts_of(self, method: Method) -> tuple[int, ...]:
        return self.counts if method in self.ablate else self.counts[-1:]

    @property
    def seeds(self) -> range:
        return seed_range(self.seed, self.episodes or self.budget.episodes)

    def seeds_of(self, demo_set: int) -> range:
        return self.seeds[demo_set :: self.demo_sets]

    @property
    def has_curves(self) -> bool:
        """Whether scores are put on a scale from random play to the teacher, who then plays too."""
        has_ends = bool(self.learners) and not self.demos and "random" in self.method
        return has_ends and bool(self.scenarios or self.demo_sets > 1)

    @property
    def frame_size(self) -> tuple[int, int]:
        return self.resolution or self.protocol.resolution

    @property
    def swaps_folders(self) -> bool:
        has_both = SWAP_TASKS.keys() <= set(self.tasks)
        return self.swap and self.env == "doom" and "sbc" in self.method and has_both
