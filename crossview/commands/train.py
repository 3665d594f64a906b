"""``crossview train``."""

from __future__ import annotations

from contextlib import AbstractContextManager
from pathlib import Path

import torch
import tyro

import policies
from crossview.commands.recorded_game import RecordedGame
from crossview.commands.round_evaluation import RoundEvaluation
from envwrappers.demos import find_demos
from envwrappers.doom.practice import practice_world
from envwrappers.doom.training_envs import (
    survival_task_with_teachers,
    task_with_teacher,
    varied_task_with_teacher,
)
from envwrappers.runtime.commands import resumable_work
from policies.checkpoints import as_source
from policies.rocket1.training import Rocket1TrainingSettings, train_rocket1
from policies.rocket2.training.clips import ClipSettings, train_on_clips
from policies.rocket2.training.general import GeneralSettings, train_general
from policies.rocket2.training.run import train
from policies.rocket2.training.settings import TrainingSettings
from policies.training.distributed import launched_group
from policies.vpt.pretraining.run import pretrain
from policies.vpt.pretraining.settings import PretrainingSettings


def train_rocket2(
    settings: tyro.conf.OmitArgPrefixes[TrainingSettings],
    out: Path = Path("runs/rocket2"),
    device: str = "cpu",
    threads: int = 1,
) -> None:
    """Train a small ROCKET-2 from the scripted Doom teachers. Run it again to resume.

    To train any preset on your own clips, put their folders before the flags. That form has its
    own settings: crossview train rocket2 FOLDER --help

    Args:
        out: The run's folder. The checkpoint is its policy/ folder.
        device: Where the network learns.
        threads: CPU threads for learning. Collecting takes one more core.
    """
    with _training(threads):
        make_task = varied_task_with_teacher if settings.varied else task_with_teacher
        _announce(train(make_task, settings, out, device))


def train_rocket2_on_clips(
    folders: tyro.conf.Positional[tuple[Path, ...]],
    settings: tyro.conf.OmitArgPrefixes[ClipSettings],
    evaluation: tyro.conf.OmitArgPrefixes[RoundEvaluation],
    out: Path = Path("runs/rocket2-clips"),
    device: str = "cpu",
    threads: int = 1,
) -> None:
    """Train any ROCKET-2 on clips, from scratch or from a checkpoint. Run it again to resume.

    Args:
        folders: What crossview relabel wrote, or recordings made with target_mask=true.
        out: The run's folder. The checkpoint is its policy/ folder.
        device: Where the network learns.
        threads: CPU threads for learning.
    """
    with _training(threads):
        evaluation.check()
        play = evaluation.play if evaluation.eval_tasks else None
        _announce(train_on_clips(folders, out, settings, device, play))


def train_general_rocket2(
    settings: tyro.conf.OmitArgPrefixes[GeneralSettings],
    out: Path = Path("runs/general"),
    earlier: tuple[Path, ...] = (),
    device: str = "cpu",
    threads: int = 1,
) -> None:
    """Run a stage of training small or paper, in many Doom worlds. Run it again to resume.

    Args:
        out: The stage's folder. The checkpoint is its policy/ folder.
        earlier: The folders of earlier stages, whose scenes it also learns from.
        device: Where the network learns.
        threads: CPU threads for learning. Playing takes one more core.
    """
    with _training(threads):
        _announce(train_general(practice_world, settings, out, device, earlier))


def train_small_rocket1(
    settings: tyro.conf.OmitArgPrefixes[Rocket1TrainingSettings],
    out: Path = Path("runs/rocket1"),
    device: str = "cpu",
    threads: int = 1,
) -> None:
    """Train rocket1-nano from the scripted Doom teachers. Run it again to resume.

    Args:
        out: The run's folder. The checkpoint is its policy/ folder.
        device: Where the network learns.
        threads: CPU threads for learning. Collecting takes one more core.
    """
    with _training(threads):
        _announce(train_rocket1(task_with_teacher, settings, out, device))


def train_vpt(
    settings: tyro.conf.OmitArgPrefixes[PretrainingSettings],
    out: Path = Path("runs/vpt-nano"),
    device: str = "cpu",
    threads: int = 1,
) -> None:
    """Pre-train vpt-nano on mixed scripted play in Doom. Run it again to resume.

    Args:
        out: The run's folder. The checkpoint is its policy/ folder.
        device: Where the network learns.
        threads: CPU threads for learning. Playing takes one more core.
    """
    with _training(threads):
        _announce(pretrain(survival_task_with_teachers, settings, out, device))


def train_bc(
    folder: tyro.conf.Positional[Path],
    settings: tyro.conf.OmitArgPrefixes[policies.BCSettings],
    out: Path = Path("runs/bc"),
    device: str = "cpu",
    threads: int = 1,
) -> None:
    """Fine-tune a VPT on demonstrations. Run it again to resume.

    Args:
        folder: The demonstrations.
        out: The run's folder. The checkpoint is its policy/ folder.
        device: Where the network learns.
        threads: CPU threads for learning.
    """
    with _training(threads):
        _announce(policies.train_bc(folder, out, settings, device))


def train_gail(
    folder: tyro.conf.Positional[Path],
    game: tyro.conf.OmitArgPrefixes[RecordedGame],
    settings: tyro.conf.OmitArgPrefixes[policies.GAILSettings],
    out: Path = Path("runs/gail"),
    device: str = "cpu",
    threads: int = 1,
) -> None:
    """Train a VPT's head by GAIL, in the game that the demonstrations show. Run it again to resume.

    Args:
        folder: The demonstrations.
        out: The run's folder. The checkpoint is its policy/ folder.
        device: Where the frozen encoder runs.
        threads: CPU threads for encoding and learning.
    """
    with _training(threads):
        # Training finds the demonstrations again, and reports their problems then.
        make_env = game.of(find_demos(folder, on_problem=lambda _: None)[: settings.limit]).make
        _announce(policies.train_gail(folder, make_env, out, settings, device))


def _training(threads: int) -> AbstractContextManager[None]:
    if threads < 1:
        raise ValueError(f"threads must be above zero, not {threads}.")
    torch.set_num_threads(threads)
    return resumable_work()


def _announce(checkpoint: Path) -> None:
    if launched_group().is_main:
        print(f"Saved {as_source(checkpoint)}")
