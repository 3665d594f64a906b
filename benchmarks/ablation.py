"""ROCKET-2's Table 3: cloning alone, plus the visibility loss, plus the consistency loss."""

from __future__ import annotations

from benchmarks.core.command import run_command
from benchmarks.experiments.ablation import Settings, run


def main(arguments: list[str] | None = None) -> None:
    run_command("ablation", Settings, run, arguments)


if __name__ == "__main__":
    main()
