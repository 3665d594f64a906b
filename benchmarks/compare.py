"""Plays several policies on the same seeds, and tests their differences."""

from __future__ import annotations

from benchmarks.core.command import run_command
from benchmarks.experiments.compare.run import run
from benchmarks.experiments.compare.settings import Settings


def main(arguments: list[str] | None = None, *, program: str | None = None) -> None:
    run_command("compare", Settings, run, arguments, program)


if __name__ == "__main__":
    main()
