"""The command line."""

from __future__ import annotations

import sys

import tyro

from crossview.demos import demos
from crossview.doctor import doctor, use
from crossview.index import index
from crossview.mappings import mappings
from crossview.record import record
from crossview.relabel import relabel
from crossview.run import run
from crossview.train import train_bc, train_gail, train_rocket2, train_rocket2_on_clips, train_vpt
from envwrappers.commands import reporting_errors, without_repeats


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    train = tyro.extras.SubcommandApp()
    # The two ways to train share flags' names, but not their defaults.
    names_folders = any(not word.startswith("-") for word in arguments[2:3])
    train.command(name="rocket2")(train_rocket2_on_clips if names_folders else train_rocket2)
    train.command(name="vpt-nano")(train_vpt)
    train.command(name="bc")(train_bc)
    train.command(name="gail")(train_gail)
    app = tyro.extras.SubcommandApp()
    app.command(train, name="train", help="Train a policy.")
    app.command(index)
    for command in (record, demos, relabel, run, doctor, use, mappings):
        app.command(command)
    with reporting_errors():
        app.cli(prog="crossview", args=without_repeats(arguments))
