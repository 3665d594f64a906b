"""Plays many Doom episodes through the evaluator, while its engines and workers are killed."""

from __future__ import annotations

from benchmarks.core.command import run_command
from benchmarks.performance.soak.run import Settings, run


def main(arguments: list[str] | None = None) -> None:
    run_command("soak", Settings, run, arguments)


if __name__ == "__main__":
    main()
