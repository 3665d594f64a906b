"""``crossview train``."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import tyro
from tyro.conf import OmitArgPrefixes, Positional

import policies
from benchmarks.core.engines import profile_of
from benchmarks.core.players import Player
from benchmarks.core.report import print_table
from benchmarks.core.settings import DeviceSettings, require_at_least
from benchmarks.experiments.tuning import ReportSizes, Rows, before_and_after, taught_in
from crossview.commands.train_flags import RecordedGame, RoundEvaluation, TuningGame
from crossview.playing import Game
from envwrappers import CrossViewEnv
from envwrappers.doom import training_envs
from envwrappers.doom.practice import practice_world
from envwrappers.doom.practice.own_level import practice_level
from envwrappers.registry import EnvFactory, engine_name
from envwrappers.runtime.commands import resumable_work
from envwrappers.workers import Workers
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
    """CPU threads for learning. Where a worker plays meanwhile, one core is left to it."""

    @contextlib.contextmanager
    def training(self) -> Iterator[None]:
        require_at_least(self, threads=1)
        torch.set_num_threads(self.threads)
        with resumable_work():
            yield


@dataclass(frozen=True, kw_only=True)
class TuningFlags(RunFlags):
    workers: int | None = None
    """Processes that play PPO's episodes and the report's; by default 2 in Doom, and else 1."""
    ray: str | None = None
    """Run them on the Ray cluster at this HOST:PORT, or auto; by default all that fit."""

    def make_workers(self, env: str) -> Workers:
        usual = None if self.ray else profile_of(engine_name(env)).workers
        return Workers(
            usual if self.workers is None else self.workers, self.ray, device=self.device
        )

    def report(self, start: str, rows: Rows, sizes: ReportSizes, workers: Workers) -> None:
        """Score the run's checkpoint beside the one that it started from."""
        folder = self.out.expanduser()
        _announce(folder / "policy")
        if sizes.episodes:
            sources = {"before": start, "after": as_source(folder / "policy")}
            players = {name: Player(x, {"device": self.device}) for name, x in sources.items()}
            report = before_and_after(players, rows, sizes, workers, folder / "report")
            report.write(folder / "report")
            print_table(report.sections[0].tables[0])
            print(f"Wrote {folder / 'report/report.html'}")
            report.exit_if_episodes_were_lost()


def train_rocket2(
    settings: OmitArgPrefixes[policies.Rocket2TrainingSettings],
    run: OmitArgPrefixes[RunFlags] = RunFlags(out=Path("runs/rocket2")),
) -> None:
    """Train a small ROCKET-2 from the scripted Doom teachers. Run it again to resume.

    Two other forms have their own settings. To fine-tune small on your level or task: crossview
    train rocket2 --task TASK --help. To train any preset on clips: crossview train rocket2 FOLDER
    --help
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


def tune_rocket2(
    game: OmitArgPrefixes[TuningGame],
    settings: OmitArgPrefixes[policies.TuningSettings],
    sizes: OmitArgPrefixes[ReportSizes],
    folders: Positional[tuple[Path, ...]] = (),
    run: OmitArgPrefixes[TuningFlags] = TuningFlags(out=Path("runs/tuned")),
) -> None:
    """Fine-tune small on a level or task, keep its old skills, and report. Run it again to resume.

    Args:
        folders: Learn from these, in place of the teacher: what crossview relabel wrote,
            or recordings made with target_mask=true.
    """
    with run.training(), run.make_workers(game.env) as workers:
        rows = game.rows()
        games = [] if folders else itertools.chain(*rows.values())
        taught = (x if _has_object_maps(x) else _with_target_masks(x) for x in games)
        make_old_world = functools.partial(practice_world, avoiding=taught_in(rows))
        levels = [functools.partial(practice_level, x, x.options.get("viewpoint")) for x in taught]
        policies.tune_rocket2(levels, make_old_world, run.out, settings, run.device, folders)
        run.report(settings.checkpoint, rows, sizes, workers)


def train_ppo(
    game: OmitArgPrefixes[TuningGame],
    settings: OmitArgPrefixes[policies.PPOSettings],
    sizes: OmitArgPrefixes[ReportSizes],
    run: OmitArgPrefixes[TuningFlags] = TuningFlags(out=Path("runs/ppo")),
) -> None:
    """Fine-tune ROCKET-2 on a reward, keep its old skills, and report. Run it again to resume."""
    with run.training(), run.make_workers(game.env) as workers:
        rows = game.rows()
        games = [*map(_with_target_masks, itertools.chain(*rows.values()))]
        make_old_world = functools.partial(practice_world, avoiding=taught_in(rows))
        policies.train_ppo(games, run.out, settings, run.device, workers, make_old_world)
        run.report(settings.checkpoint, rows, sizes, workers)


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


def train_streaming_rocket2(
    settings: OmitArgPrefixes[policies.StreamingSettings],
    workers: int = 2,
    run: OmitArgPrefixes[RunFlags] = RunFlags(out=Path("runs/streaming")),
) -> None:
    """Train small or paper for a set time, on a GPU with many cores. Run it again to resume.

    Args:
        workers: Processes that play. They often wait for an action, so give more than the cores.
    """
    with run.training():
        _announce(policies.train_streaming(practice_world, settings, run.out, run.device, workers))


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


def _has_object_maps(game: EnvFactory) -> bool:
    """Those say more than a mask of the target, and are made only for the frames that are kept."""
    return not game.own_task and game.adapter.goal_object_map is not CrossViewEnv.goal_object_map


def _with_target_masks(game: EnvFactory) -> EnvFactory:
    """Ask for them where there is a target, unless the user's options say otherwise."""
    chosen = {**getattr(task := game.own_task, "options", {}), **game.options}
    if not game.takes("target_mask") or "target_mask" in chosen:
        return game
    if not (task and task.defines("target_mask")):
        with game() as env:
            if not env.get_wrapper_attr("judges_goals"):
                return game
    return game.with_options({"target_mask": True})


def _announce(checkpoint: Path) -> None:
    if launched_group().is_main:
        print(f"Saved {as_source(checkpoint)}")
