"""Trains the cave classifier, and measures it against the engine's truth in Doom."""

from __future__ import annotations

from benchmarks.core.command import run_command
from benchmarks.experiments.cave_classifier import Settings, run


def main(arguments: list[str] | None = None) -> None:
    run_command("cave-classifier", Settings, run, arguments)


if __name__ == "__main__":
    main()
