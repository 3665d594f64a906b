"""Scores policies on plans of several goals, in Doom levels that they have never seen."""

from __future__ import annotations

from benchmarks.core.command import run_command
from benchmarks.experiments.plans import Settings, run


def main(arguments: list[str] | None = None) -> None:
    run_command("plans", Settings, run, arguments)


if __name__ == "__main__":
    main()
