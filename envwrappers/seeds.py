"""What ``--seed N`` means in every command: the first episode is ``env.reset(seed=N)``."""

from __future__ import annotations


def seed_range(first_seed: int, episodes: int) -> range:
    """Return the seeds of that many episodes.

    >>> seed_range(1, 2), seed_range(1_000_005, 2)
    (range(1, 3), range(1000005, 1000007))
    """
    if episodes < 1:
        raise ValueError(f"--episodes must be at least 1, not {episodes}.")
    if first_seed < 0:
        raise ValueError(f"--seed must be 0 or more, not {first_seed}.")
    return range(first_seed, first_seed + episodes)
