"""Sets ROCKET-1's and ROCKET-2's pipelines side by side: success against steps a second."""

from __future__ import annotations

from benchmarks.core.command import run_command
from benchmarks.experiments.efficiency.run import Settings, run


def main(arguments: list[str] | None = None) -> None:
    run_command("efficiency", Settings, run, arguments)


if __name__ == "__main__":
    main()
