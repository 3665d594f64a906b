"""Measures relabelled masks against Doom's exact ones, on the scripted teachers' play."""

from __future__ import annotations

from benchmarks.core.command import run_command
from benchmarks.experiments.relabelling import Settings, run


def main(arguments: list[str] | None = None) -> None:
    run_command("relabelling", Settings, run, arguments)


if __name__ == "__main__":
    main()
