"""The flags of the efficiency benchmark, and its run."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import gymnasium as gym
import torch

from benchmarks.core.evaluator import Trial, evaluate
from benchmarks.core.journal import journal_in
from benchmarks.core.players import model_identity, player_identity
from benchmarks.core.report import Report
from benchmarks.core.scores import score
from benchmarks.core.sections import Section
from benchmarks.core.settings import (
    DeviceSettings,
    EngineSettings,
    require_at_least,
)
from benchmarks.experiments.efficiency import costs
from benchmarks.experiments.efficiency.findings import Row, played_section, timed_findings, verdicts
from benchmarks.experiments.efficiency.meter import Meter, clock_for, note_seconds
from benchmarks.experiments.efficiency.pipeline import TABLE_6, Pipeline
from envwrappers import FIRST_EVALUATION_SEED
from envwrappers.registry import EnvFactory
from envwrappers.runtime.identity import identity_of
from envwrappers.runtime.progress import track
from envwrappers.tasks import seed_range
from policies import Policy, Rocket1Policy, Rocket2Policy, untrained
from policies.prompting.segmenter import SEGMENTER_HUB_ID
from policies.relabelling.settings import SamSize
from policies.rocket1.masks import MaskSource, shared_tracker

_CAVEAT = (
    "These are counterparts of the paper's Minecraft tasks. No Molmo runs: the pointer is "
    "the engine's box round the target, which never errs and costs nothing. Each column says "
    "whether its masks are SAM 2's or the engine's."
)


@dataclass(frozen=True, kw_only=True)
class Settings(EngineSettings, DeviceSettings):
    """Run the pipelines of the ROCKET-2 paper's Table 6. Run it again to resume."""

    pipelines: tuple[str, ...] = TABLE_6
    """Each is r1-N, r1-N-track or r2-N, with N steps from one search to the next."""
    masks: tuple[MaskSource, ...] = ("engine", "sam2")
    """Each pipeline plays with each of these."""
    rocket1: str = "rocket1-nano"
    """ROCKET-1's shipped name, checkpoint or hub id."""
    rocket2: str = "nano"
    """ROCKET-2's."""
    episodes: int = 8
    """Episodes of each task with the engine's masks."""
    sam_episodes: int = 1
    """Episodes of each task with SAM 2's."""
    sam: str = SEGMENTER_HUB_ID
    """SAM 2's hub id or folder."""
    sam_size: SamSize = 256
    """The side of the square that SAM 2 sees in play, in pixels. It was trained at 1024."""
    timed_sizes: tuple[SamSize, ...] = (256, 512)
    """The sizes at which SAM 2 is timed by itself. Give none to skip the timings."""
    full_size: bool = True
    """Also time the released architectures, with random weights."""
    pointer_seconds: float = 0.0
    """What the timings charge each search for a pointer such as Molmo."""
    device: str = "cpu"
    """Where the networks run. A CPU uses one thread and CPU time; others use the wall clock."""
    out: Path | None = Path("runs/efficiency")
    """The folder for results.json and report.html. Episodes that it holds are not played again."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.takes("target_mask"):
            raise ValueError(f"{self.env} gives no masks, which the pointer is made from.")
        require_at_least(self, sam_episodes=1)
        if not 0 <= self.pointer_seconds < math.inf:
            raise ValueError(f"pointer_seconds must be 0 or more, not {self.pointer_seconds}.")
        if not (self.chosen and self.masks):
            raise ValueError("Give at least one pipeline and one source of masks.")

    @property
    def chosen(self) -> list[Pipeline]:
        return list(dict.fromkeys(map(Pipeline.named, self.pipelines)))

    @property
    def unit(self) -> str:
        return "CPU second" if self.device == "cpu" else "second"


def run(settings: Settings, out: Path | None = None) -> Report:
    """Play the episodes that the folder lacks, and time the pipelines."""
    torch.set_num_threads(1)
    rockets: dict[int, Policy] = {
        1: Rocket1Policy.load(settings.rocket1, settings.device),
        2: Rocket2Policy.load(settings.rocket2, settings.device),
    }
    if "sam2" in settings.masks or settings.timed_sizes:  # A bad source should show before the run.
        shared_tracker(settings.sam, settings.sam_size, settings.device)
    rows = [Row(x, masks) for masks in dict.fromkeys(settings.masks) for x in settings.chosen]
    digests = {
        rocket: player_identity(source, rockets[rocket])
        for rocket, source in ((1, settings.rocket1), (2, settings.rocket2))
    }
    trials = [
        _trial(settings, row, task, rockets[row.pipeline.rocket], digests[row.pipeline.rocket])
        for row in rows
        for task in settings.tasks
    ]
    episodes = [
        replace(episode, seconds=episode.notes.get("seconds", 0.0))
        for episode in evaluate(trials, journal=journal_in(out))
    ]
    scores = {row: score([x for x in episodes if x.condition == str(row)]) for row in rows}
    rates = {
        row.pipeline: rate
        for row in rows
        if row.masks == "sam2" and (rate := scores[row].steps_per_second)
    }
    sections = [played_section(scores, settings.unit)]
    headlines = verdicts(f"In play, SAM 2 at {settings.sam_size}", rates)
    if settings.timed_sizes:
        section, lines = _time_parts(settings, rockets)
        sections.append(section)
        headlines += lines
    record = settings.record() | {"task": settings.tasks}
    record |= {f"rocket{n}_sha256": policy.checkpoint_sha256 for n, policy in rockets.items()}
    conditions = {str(row): row.pipeline.describe(row.masks == "sam2") for row in rows}
    title = f"Efficiency in {settings.profile.game}: {settings.rocket1} and {settings.rocket2}"
    return Report(title, _CAVEAT, conditions, record, episodes, headlines, sections=sections)


def _trial(settings: Settings, row: Row, task: str, policy: Policy, digest: str) -> Trial:
    with_sam = row.masks == "sam2"
    sam = (model_identity(settings.sam), settings.sam_size) if with_sam else None
    return Trial(
        str(row),
        task,
        functools.partial(_make_pipeline, settings, row, task),
        lambda _: policy,
        seed_range(settings.seed, settings.sam_episodes if with_sam else settings.episodes),
        take_notes=note_seconds,
        identity=identity_of(
            str(row), digest, sam, _engine_for(settings, task).identity, settings.device
        ),
    )


def _make_pipeline(settings: Settings, row: Row, task: str) -> gym.Env[Any, Any]:
    sam = None
    if row.masks == "sam2":
        sam = shared_tracker(settings.sam, settings.sam_size, settings.device)
    engine = Meter(_engine_for(settings, task)(), clock_for(settings.device))
    return row.pipeline.wrap(engine, sam)


def _engine_for(settings: Settings, task: str) -> EnvFactory:
    viewpoint = "first" if settings.takes("viewpoint") else None
    return settings.env_factory(task, viewpoint=viewpoint, target_mask=True)


def _time_parts(settings: Settings, rockets: dict[int, Policy]) -> tuple[Section, list[str]]:
    device, clock = settings.device, clock_for(settings.device)
    with _engine_for(replace(settings, step_limit=None), settings.tasks[0])() as env:
        play = costs.sample_play(env, FIRST_EVALUATION_SEED)
    networks = {"As played": costs.time_networks(rockets[1], rockets[2], play, clock)}
    if settings.full_size:
        networks["Full size"] = costs.time_networks(
            untrained.rocket1_with_random_weights(device),
            untrained.rocket2_with_random_weights(device),
            play,
            clock,
        )
    sams: dict[int, costs.SamCosts] = {
        size: costs.time_sam(shared_tracker(settings.sam, size, device), play, clock)
        for size in track(sorted(set(settings.timed_sizes)), "Timing SAM 2")
    }
    return timed_findings(settings.chosen, networks, sams, settings.pointer_seconds, settings.unit)
