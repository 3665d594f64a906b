"""Measures what each lower precision does to ROCKET-2's actions, and to its success in Doom."""

from __future__ import annotations

from benchmarks.core.command import run_command
from benchmarks.experiments.precisions import Settings, run


def main(arguments: list[str] | None = None) -> None:
    run_command("precisions", Settings, run, arguments)


if __name__ == "__main__":
    main()
