"""Measures the time and memory of long jobs, at their usual size and at ten times that."""

from __future__ import annotations

from benchmarks.core.command import run_command
from benchmarks.performance.scale.run import Settings, run


def main(arguments: list[str] | None = None) -> None:
    run_command("scale", Settings, run, arguments, resumes=False)


if __name__ == "__main__":
    main()
