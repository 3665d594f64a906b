"""Runs policies that have seen only Doom in another game, beside the controls."""

from __future__ import annotations

from benchmarks.core.command import run_command
from benchmarks.experiments.transfer import Settings, run


def main(arguments: list[str] | None = None) -> None:
    run_command("transfer", Settings, run, arguments)


if __name__ == "__main__":
    main()
