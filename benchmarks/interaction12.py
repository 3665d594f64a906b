"""Runs a policy and its controls on the twelve interaction tasks."""

from __future__ import annotations

from benchmarks.core.command import run_command
from benchmarks.experiments.interaction12 import Settings, run


def main(arguments: list[str] | None = None, *, program: str | None = None) -> None:
    run_command("interaction12", Settings, run, arguments, program)


if __name__ == "__main__":
    main()
