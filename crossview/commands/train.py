"""``crossview train``."""

from __future__ import annotations

import contextlib
import dataclasses
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import tyro
from tyro.conf import OmitArgPrefixes, Positional

import policies
from benchmarks.core.settings import DeviceSettings, require_at_least
from crossview.commands.train_flags import RecordedGame, RoundEvaluation
from crossview.playing import Game
from envwrappers.doom import training_envs
from envwrappers.doom.practice import practice_world
from envwrappers.runtime.commands import resumable_work
from policies.checkpoints import as_source
from policies.registry import find_trainer
from policies.rocket1.train import Rocket1TrainingSettings, train_rocket1
from policies.rocket2.training.clips import ClipSettings, train_on_clips
from policies.selection import select_demos
from policies.training.distributed import launched_group
from policies.vpt.train import PretrainingSettings, pretrain


@dataclass(frozen=True, kw_only=True)
class RunFlags(DeviceSettings):
    out: Path = Path("runs")
    """The run's folder. The checkpoint is its policy/ folder."""
    threads: int = 1
    """CPU threads for learning. A worker that plays meanwhile takes one more core."""

    @contextlib.contextmanager
    def training(self) -> Iterator[None]:
        require_at_least(self, threads=1)
        torch.set_num_threads(self.threads)
        with resumable_work():
            yield


def train_rocket2(
    settings: OmitArgPrefixes[policies.Rocket2TrainingSettings],
    run: OmitArgPrefixes[RunFlags] = RunFlags(out=Path("runs/rocket2")),
) -> None:
    """Train a small ROCKET-2 from the scripted Doom teachers. Run it again to resume.

    To train any preset on your own clips, put their folders before the flags. That form has its
    own settings: crossview train rocket2 FOLDER --help
    """
    plain, varied = training_envs.task_with_teacher, training_envs.varied_task_with_teacher
    with run.training():
        make_task = varied if settings.varied else plain
        _announce(policies.train_rocket2(make_task, settings, run.out, run.device))


def train_rocket2_on_clips(
    folders: Positional[tuple[Path, ...]],
    settings: OmitArgPrefixes[ClipSettings],
    evaluation: OmitArgPrefixes[RoundEvaluation],
    run: OmitArgPrefixes[RunFlags] = RunFlags(out=Path("runs/rocket2-clips")),
) -> None:
    """Train any ROCKET-2 on clips, from scratch or from a checkpoint. Run it again to resume.

    Args:
        folders: What crossview relabel wrote, or recordings made with target_mask=true.
    """
    with run.training():
        evaluation.check()
        play = evaluation.play if evaluation.eval_tasks else None
        _announce(train_on_clips(folders, run.out, settings, run.device, play))


def train_general_rocket2(
    settings: OmitArgPrefixes[policies.GeneralSettings],
    earlier: tuple[Path, ...] = (),
    run: OmitArgPrefixes[RunFlags] = RunFlags(out=Path("runs/general")),
) -> None:
    """Run a stage of training small or paper, in many Doom worlds. Run it again to resume.

    Args:
        earlier: The folders of earlier stages, whose scenes it also learns from.
    """
    with run.training():
        _announce(policies.train_general(practice_world, settings, run.out, run.device, earlier))


def train_small_rocket1(
    settings: OmitArgPrefixes[Rocket1TrainingSettings],
    run: OmitArgPrefixes[RunFlags] = RunFlags(out=Path("runs/rocket1")),
) -> None:
    """Train rocket1-nano from the scripted Doom teachers. Run it again to resume."""
    with run.training():
        _announce(train_rocket1(training_envs.task_with_teacher, settings, run.out, run.device))


def train_vpt(
    settings: OmitArgPrefixes[PretrainingSettings],
    run: OmitArgPrefixes[RunFlags] = RunFlags(out=Path("runs/vpt-nano")),
) -> None:
    """Pre-train vpt-nano on mixed scripted play in Doom. Run it again to resume."""
    with run.training():
        make_play = training_envs.survival_task_with_teachers
        _announce(pretrain(make_play, settings, run.out, run.device))


def train_bc(
    folder: Positional[Path],
    settings: OmitArgPrefixes[policies.BCSettings],
    run: OmitArgPrefixes[RunFlags] = RunFlags(out=Path("runs/bc")),
) -> None:
    """Fine-tune a VPT on demonstrations. Run it again to resume.

    Args:
        folder: The demonstrations.
    """
    with run.training():
        _announce(policies.train_bc(folder, run.out, settings, run.device))


def train_gail(
    folder: Positional[Path],
    game: OmitArgPrefixes[RecordedGame],
    settings: OmitArgPrefixes[policies.GAILSettings],
    run: OmitArgPrefixes[RunFlags] = RunFlags(out=Path("runs/gail")),
) -> None:
    """Train a VPT's head by GAIL, in the game that the demonstrations show. Run it again to resume.

    Args:
        folder: The demonstrations.
    """
    with run.training():
        # Training chooses the demonstrations again, and reports their problems then.
        demos = select_demos(folder, settings.keep, lambda _: None).demos[: settings.limit]
        _announce(policies.train_gail(folder, game.of(demos).make, run.out, settings, run.device))


def train_registered(arguments: list[str], program: str) -> None:
    """Run the outside trainer that ``program``'s last word names, as ``policies.registry`` says."""
    trainer = find_trainer(name := program.split()[-1])
    reads_demos, groups = "demos" in trainer.arguments, dict[str, Any]()
    if "make_env" in trainer.arguments:
        groups["game"] = RecordedGame if reads_demos else Game
    if trainer.settings_class:
        groups["settings"] = trainer.settings_class
    names = Counter(
        x.name for each in (*groups.values(), RunFlags) for x in dataclasses.fields(each)
    )
    if taken := [flag for flag, count in names.items() if count > 1]:
        raise ValueError(f"crossview train has its own {taken[0]}, so rename {name}'s setting.")

    fields: list[Any] = [("demos", Positional[Path])] if reads_demos else []
    fields += [*groups.items(), ("run", RunFlags, RunFlags(out=Path("runs", name)))]
    flags: Any = tyro.cli(
        dataclasses.make_dataclass("Flags", fields, frozen=True),
        prog=program,
        args=arguments,
        description=trainer.train.__doc__ or "",
        config=(OmitArgPrefixes,),
    )
    with flags.run.training():
        values = vars(flags) | vars(flags.run)
        if game := values.get("game"):
            if reads_demos:
                game = game.of(select_demos(flags.demos, on_problem=lambda _: None).demos)
            values["make_env"] = game.make
        _announce(Path(trainer.train(**{key: values[key] for key in trainer.arguments})))


def _announce(checkpoint: Path) -> None:
    if launched_group().is_main:
        print(f"Saved {as_source(checkpoint)}")
