"""The command line."""

from __future__ import annotations

import tyro

from crossview.doctor import doctor, use
from crossview.mappings import mappings
from crossview.train import train_rocket2
from envwrappers.commands import reporting_errors, without_repeats


def main(arguments: list[str] | None = None) -> None:
    train = tyro.extras.SubcommandApp()
    train.command(name="rocket2")(train_rocket2)
    app = tyro.extras.SubcommandApp()
    app.command(train, name="train", help="Train a policy.")
    for command in (doctor, use, mappings):
        app.command(command)
    with reporting_errors():
        app.cli(prog="crossview", args=without_repeats(arguments))
