"""Scores policies in Doom levels that they have never seen, beside the controls."""

from __future__ import annotations

from benchmarks.core.command import run_command
from benchmarks.experiments.worlds.run import Settings, run


def main(arguments: list[str] | None = None) -> None:
    run_command("worlds", Settings, run, arguments)


if __name__ == "__main__":
    main()
