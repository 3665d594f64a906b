"""The comparison's flags."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from benchmarks.core.flags import require_at_least, require_known_tasks, workers_or
from benchmarks.experiments.imitation.protocols import (
    CAVE_TASK,
    PROTOCOLS,
    SWAP_TASKS,
    Budget,
    Protocol,
)
from benchmarks.judges import CREATIVE_PROMPTS
from envwrappers import FIRST_EVALUATION_SEED
from envwrappers.base import checked_resolution
from envwrappers.tasks import seed_range

Method = Literal["sbc", "bc", "gail", "vpt", "random"]

METHODS: tuple[Method, ...] = get_args(Method)
CONTROLS: tuple[Method, ...] = ("vpt", "random")


@dataclass(frozen=True)
class Settings:
    """Compare S-BC, BC and GAIL on the same demonstrations, beside untuned VPT and random play."""

    full: bool = False
    """Use 10, 25, 50 and 100 demonstrations. In Doom, also play 50 episodes and train GAIL out."""
    method: tuple[Method, ...] = METHODS
    """The agents to run. vpt is the encoder's own policy, untuned."""
    task: tuple[str, ...] = ()
    """The tasks to run; all of the engine's by default."""
    demo_counts: tuple[int, ...] = ()
    """How many demonstrations the agents get. The largest count fills the main table."""
    ablate: tuple[Literal["sbc", "bc", "gail"], ...] = ("sbc", "bc", "gail")
    """The methods that get every count. The others get only the largest, which saves training."""
    episodes: int | None = None
    """Episodes of each task for each agent."""
    encoder: str | None = None
    """The VPT behind every method, or dino for S-BC alone; vpt-nano by default in Doom."""
    bc_epochs: int | None = None
    """BC's passes over the demonstrations."""
    gail_steps: int | None = None
    """GAIL's environment steps, for each agent."""
    swap: bool = True
    """In Doom, also give S-BC each harvest task with the other's folder."""
    seed: int = FIRST_EVALUATION_SEED
    """The first episode's seed. Those from 1000000 up are kept for evaluation."""
    out: Path | None = None
    """The folder of the run, whose earlier work is reused; a new one under runs/ by default."""
    env: Literal["doom", "minedojo", "minerl"] = "doom"
    """The engine."""
    demos: Path | None = None
    """A folder with a folder of demonstrations for each task. Doom records its own without it."""
    python: str | None = None
    """Minecraft's interpreter, in place of the remembered one."""
    cave_classifier: Path | None = None
    """The checkpoint that judges find_cave in MineRL, and labels the map of latents."""
    mineclip: Path | None = None
    """The weights that grade MineDojo's find_ocean and dig_hole."""
    worlds: tuple[int, ...] = ()
    """MineRL's world seeds, which the episodes go round; the first 20 episodes' by default."""
    resolution: tuple[int, int] | None = None
    """Width and height of the frames; 256 144 in Doom and 640 360 in Minecraft by default."""
    step_limit: int | None = None
    """Steps in an episode, in place of each task's own limit."""
    device: str = "cpu"
    """Where the networks run."""
    workers: int | None = None
    """Processes that record, train and play; 2 in Doom and 1 in Minecraft by default."""
    threads: int = 1
    """Torch's threads in each of them."""
    ray: str | None = None
    """Run the workers on the Ray cluster at this HOST:PORT, or auto; by default all that fit."""

    def __post_init__(self) -> None:
        require_known_tasks(self.env, self.task, self.protocol.tasks)
        require_at_least(self, seed=0, episodes=1, bc_epochs=1, gail_steps=1, step_limit=1)
        require_at_least(self, workers=1, threads=1)
        checked_resolution(self.frame_size)
        if not self.method or not set(self.method) <= set(METHODS):
            raise ValueError(f"Give one or more methods out of {', '.join(METHODS)}.")
        if min(self.counts) < 1:
            raise ValueError(f"demo_counts must be at least 1, not {min(self.counts)}.")
        if min(self.worlds, default=0) < 0:
            raise ValueError(f"worlds must be at least 0, not {min(self.worlds)}.")
        for flag, engines in _ENGINES_OF_FLAGS.items():
            if getattr(self, flag) and self.env not in engines:
                raise ValueError(f"--{flag} is for {' and '.join(engines)}, not {self.env}.")
        if self.env != "doom" and (needs := self._missing_for_minecraft()):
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
    def protocol(self) -> Protocol:
        return PROTOCOLS[self.env]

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
        return self.encoder or "vpt-nano"

    @property
    def tasks(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.task)) or self.protocol.tasks

    @property
    def counts(self) -> tuple[int, ...]:
        return tuple(sorted(set(self.demo_counts or self.budget.demo_counts)))

    def counts_of(self, method: Method) -> tuple[int, ...]:
        return self.counts if method in self.ablate else self.counts[-1:]

    @property
    def seeds(self) -> range:
        return seed_range(self.seed, self.episodes or self.budget.episodes)

    @property
    def frame_size(self) -> tuple[int, int]:
        return self.resolution or self.protocol.resolution

    @property
    def worker_count(self) -> int | None:
        return workers_or(self.protocol.workers, self.workers, self.ray)

    @property
    def swaps_folders(self) -> bool:
        has_both = SWAP_TASKS.keys() <= set(self.tasks)
        return self.swap and self.env == "doom" and "sbc" in self.method and has_both


_ENGINES_OF_FLAGS = {
    "python": ("minedojo", "minerl"),
    "mineclip": ("minedojo",),
    "worlds": ("minerl",),
}
