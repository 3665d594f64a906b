"""Jobs on made-up data, where real data of that size would take hours to gather."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np
import tyro

from envwrappers import FIRST_EVALUATION_SEED, INTERACTION12

_LATENT_SIZE = 1024
_QUERIES = 100
_LATENTS_FILE = Path("latents.npy")
_CONDITIONS = ("policy", "decoy", "mask-only", "random")


def write_latents(rows: int) -> None:
    """Write Gaussian rows, which have no structure for a search to use."""
    random = np.random.default_rng(0)
    latents = np.lib.format.open_memmap(_LATENTS_FILE, "w+", np.float16, (rows, _LATENT_SIZE))
    for start in range(0, rows, 10_000):
        block = latents[start : start + 10_000]
        block[:] = random.standard_normal(block.shape, np.float32)
    latents.flush()


def search() -> None:
    """Open the rows that ``write_latents`` wrote, and search them a hundred times."""
    from policies import LatentIndex

    index = LatentIndex(np.load(_LATENTS_FILE, mmap_mode="r"))
    for query in np.random.default_rng(1).standard_normal((_QUERIES, _LATENT_SIZE)):
        index.nearest(query)


def report(episodes: int) -> None:
    """Score this many episodes of the twelve tasks, and write their report."""
    from benchmarks.core.episode import Episode
    from benchmarks.core.report import Report

    cells = [(condition, task) for condition in _CONDITIONS for task in INTERACTION12]
    wins = np.random.default_rng(0).random(episodes) < 0.5
    played = [
        Episode(
            *cells[number % len(cells)],
            seed=FIRST_EVALUATION_SEED + number // len(cells),
            success=won,
            failure=None if won else "timeout",
            steps=100,
            seconds=1.0,
        )
        for number, won in enumerate(wins.tolist())
    ]
    conditions = dict.fromkeys(_CONDITIONS, "Coin tosses.")
    Report("Made up", "No episode was played.", conditions, {}, played).publish(Path("report"))


def main(arguments: list[str] | None = None) -> None:
    jobs: dict[str, Callable[..., None]] = {
        "write-latents": write_latents,
        "search": search,
        "report": report,
    }
    tyro.extras.subcommand_cli_from_dict(jobs, args=arguments)


if __name__ == "__main__":
    main()
