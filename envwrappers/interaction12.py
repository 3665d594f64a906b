"""Names and conventions of the interaction benchmark, on any engine."""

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
