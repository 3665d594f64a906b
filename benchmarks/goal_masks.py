"""Measures the masks from clicks, boxes and words against Doom's exact ones."""

from __future__ import annotations

from benchmarks.core.command import run_command
from benchmarks.experiments.goal_masks import Settings, run


def main(arguments: list[str] | None = None) -> None:
    run_command("goal-masks", Settings, run, arguments)


if __name__ == "__main__":
    main()
