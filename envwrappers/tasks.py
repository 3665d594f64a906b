"""The names, viewpoints and seeds of tasks, on any engine."""

from typing import Literal, get_args

INTERACTION12 = (
    "hunt_fence",
    "hunt_cowonly",
    "mine_emerald",
    "mine_coal",
    "interact_chest",
    "interact_house",
    "navigate_village",
    "navigate_ocean",
    "tool_fire",
    "tool_lava",
    "place_minecart",
    "place_door",
)
IMITATION5 = ("combat_spider", "combat_zombie", "harvest_log", "harvest_seed", "find_cave")

#: What the adapters call the option that chooses what is played.
TASK_OPTIONS = ("task", "level", "zoo_id", "scenario")
#: Options that fit an engine to its machine, and change no episode.
MACHINE_OPTIONS = ("deadline_s", "python")

#: A cave is found after more than this many steps in a row inside it: five seconds.
CAVE_STAY_STEPS = 100

Viewpoint = Literal["first", "side", "opposite", "hidden"]
VIEWPOINTS: tuple[Viewpoint, ...] = get_args(Viewpoint)

#: Training uses the seeds below this one, and evaluation the rest.
FIRST_EVALUATION_SEED = 1_000_000

#: In an instance map the target is 1, its look-alikes are 2, 3, ..., and the landmark beside
#: each has that number plus this offset.
LANDMARK_OFFSET = 100


def checked_viewpoint(viewpoint: str) -> str:
    if viewpoint not in VIEWPOINTS:
        raise ValueError(f"Unknown viewpoint {viewpoint!r}; choose from {', '.join(VIEWPOINTS)}.")
    return viewpoint


def seed_range(first_seed: int, episodes: int) -> range:
    """Return the seeds of that many episodes. ``--seed N`` starts at ``env.reset(seed=N)``.

    >>> seed_range(1, 2), seed_range(1_000_005, 2)
    (range(1, 3), range(1000005, 1000007))
    """
    if episodes < 1:
        raise ValueError(f"--episodes must be at least 1, not {episodes}.")
    if first_seed < 0:
        raise ValueError(f"--seed must be 0 or more, not {first_seed}.")
    return range(first_seed, first_seed + episodes)
