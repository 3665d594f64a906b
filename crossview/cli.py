"""The command line. Only the chosen command is imported, since torch takes seconds to load."""

from __future__ import annotations

import argparse
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import metadata

import tyro

from envwrappers.runtime.commands import reporting_errors, without_repeats

_GAME_FLAGS = ("--scenario", "--task", "--env")


@dataclass(frozen=True)
class Command:
    """A word of the command line.

    Attributes:
        target: a ``module:function`` whose arguments are the flags, or further commands.
        target_with_folders: takes its place when folders come before the flags.
        target_with_game: takes the place of both when a flag names a game to learn in.
        is_script: the target is a script's ``main``, which reads the flags itself.
        plugins: a group of entry points, which are further commands, and the script that runs them.
    """

    summary: str
    target: str | Mapping[str, Command]
    target_with_folders: str | None = None
    is_script: bool = False
    plugins: tuple[str, str] | None = None
    target_with_game: str | None = None

    def target_for(self, arguments: list[str]) -> str | Mapping[str, Command]:
        if self.plugins and not isinstance(self.target, str):
            group, script = self.plugins
            outside = {
                point.name: Command(f"From the package {point.module}.", script, is_script=True)
                for point in metadata.entry_points(group=group)
                if point.name not in self.target
            }
            return {**self.target, **outside}
        if self.target_with_game and any(x.split("=")[0] in _GAME_FLAGS for x in arguments):
            return self.target_with_game
        names_folders = arguments and not arguments[0].startswith("-")
        return (self.target_with_folders if names_folders else None) or self.target


_TRAININGS = {
    "rocket2": Command(
        "Train ROCKET-2: on your level or task, on folders of clips, or from the Doom teachers.",
        "crossview.commands.train:train_rocket2",
        "crossview.commands.train:train_rocket2_on_clips",
        target_with_game="crossview.commands.train:tune_rocket2",
    ),
    "general": Command(
        "Train the paper's ROCKET-2, small or full size, in many Doom worlds.",
        "crossview.commands.train:train_general_rocket2",
    ),
    "streaming": Command(
        "Train it there on a GPU, from scenes that many workers play meanwhile.",
        "crossview.commands.train:train_streaming_rocket2",
    ),
    "ppo": Command(
        "Fine-tune ROCKET-2 on the judge's reward.", "crossview.commands.train:train_ppo"
    ),
    "groot": Command(
        "Train a small GROOT-style policy in Doom.", "crossview.commands.train_groot:train_groot"
    ),
    "rocket1": Command(
        "Train the small ROCKET-1 in Doom.", "crossview.commands.train:train_small_rocket1"
    ),
    "vpt-nano": Command("Pre-train the shipped encoder.", "crossview.commands.train:train_vpt"),
    "bc": Command("Fine-tune a VPT on demonstrations.", "crossview.commands.train:train_bc"),
    "gail": Command("Train a VPT's head by GAIL.", "crossview.commands.train:train_gail"),
}
COMMANDS = {
    "benchmark": Command(
        "Score the shipped agents, or your policy, and write a report.",
        "benchmarks.overview:main",
        is_script=True,
    ),
    "compare": Command(
        "Play several policies on the same seeds, and test their differences.",
        "benchmarks.compare:main",
        is_script=True,
    ),
    "run": Command("Play a policy in any engine, and save a video.", "crossview.commands.run:run"),
    "ui": Command("Steer, play and judge agents in the browser.", "crossview.commands.ui:ui"),
    "ratings": Command("Rate agents from the page's votes.", "crossview.commands.ratings:ratings"),
    "record": Command("Record demonstrations.", "crossview.commands.record:record"),
    "demos": Command(
        "Check a folder of demonstrations, or export it.", "crossview.commands.demos:demos"
    ),
    "index": Command("Make an S-BC agent from demonstrations.", "crossview.commands.index:index"),
    "relabel": Command(
        "Cut recordings into clips with masks.", "crossview.commands.relabel:relabel"
    ),
    "train": Command(
        "Train a policy.",
        _TRAININGS,
        plugins=("crossview.trainers", "crossview.commands.train:train_registered"),
    ),
    "serve": Command("Serve a policy to games elsewhere.", "crossview.commands.serve:serve"),
    "export": Command("Write a policy's step as an ONNX file.", "crossview.commands.export:export"),
    "doctor": Command(
        "Say what each engine lacks, and how to fix it.", "crossview.commands.doctor:doctor"
    ),
    "use": Command("Remember which Python runs an engine.", "crossview.commands.doctor:use"),
    "mappings": Command(
        "Show how each key reaches each engine.", "crossview.commands.mappings:mappings"
    ),
}


def main(arguments: list[str] | None = None) -> None:
    with reporting_errors():
        _choose("crossview", COMMANDS, without_repeats(arguments))


def _choose(program: str, commands: Mapping[str, Command], arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog=program)
    choices = parser.add_subparsers(title="commands", dest="command", required=True)
    for name, command in commands.items():
        choices.add_parser(name, help=command.summary)
    name = parser.parse_args(arguments[:1]).command
    _run(f"{program} {name}", commands[name], arguments[1:])


def _run(program: str, command: Command, arguments: list[str]) -> None:
    target = command.target_for(arguments)
    if not isinstance(target, str):
        _choose(program, target, arguments)
    elif command.is_script:
        pkgutil.resolve_name(target)(arguments, program=program)
    else:
        tyro.cli(pkgutil.resolve_name(target), prog=program, args=arguments)
