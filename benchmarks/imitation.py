"""Compares S-BC, BC and GAIL on the same demonstrations, as the S-BC paper does."""

from __future__ import annotations

from benchmarks.core.command import run_command
from benchmarks.experiments.imitation.run import Settings, run


def main(arguments: list[str] | None = None) -> None:
    run_command("imitation", Settings, run, arguments)


if __name__ == "__main__":
    main()
