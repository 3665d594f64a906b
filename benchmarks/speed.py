"""Times each fast path beside its baseline, in one run and at equal threads."""

from __future__ import annotations

from benchmarks.core.command import run_command
from benchmarks.performance.speed.run import Settings, run


def main(arguments: list[str] | None = None) -> None:
    run_command("speed", Settings, run, arguments, resumes=False)


if __name__ == "__main__":
    main()
