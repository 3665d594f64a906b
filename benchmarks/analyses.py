"""Looks inside a ROCKET-2 policy in Doom: the paper's figures, two controls, and its failures."""

from __future__ import annotations

from benchmarks.core.command import run_command
from benchmarks.experiments.analyses.run import Settings, run


def main(arguments: list[str] | None = None) -> None:
    run_command("analyses", Settings, run, arguments)


if __name__ == "__main__":
    main()
