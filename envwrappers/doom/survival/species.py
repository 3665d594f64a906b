"""What lives and grows in the survival world."""

from __future__ import annotations

from dataclasses import dataclass

from envwrappers.doom.art import wildlife
from envwrappers.doom.tasks import kinds
from envwrappers.doom.tasks.kinds import Kind

#: A drop this near the player is collected, as Minecraft's are from about a block and a half.
PICKUP_UNITS = 72


@dataclass(frozen=True, eq=False)
class Species:
    """Something that ``hits`` attacks kill or break.

    Attributes:
        drop: what it leaves on the ground, with the chance ``drop_share``.
        chase_units_per_tic: above zero, it hunts the player and bites. The player walks at 5.4.
    """

    kind: Kind
    hits: int
    drop: Kind | None = None
    drop_share: float = 1.0
    chase_units_per_tic: float = 0.0

    @property
    def end_event(self) -> str:
        return "killed" if self.kind.roams else "broken"


LOG = Kind("Log", wildlife.LOG, 9, 22, solid=False, reacts=False)
SEEDS = Kind("Seeds", wildlife.SEEDS, 8, 20, solid=False, reacts=False)

TREE = Species(kinds.TREE, hits=6, drop=LOG)
TALL_GRASS = Species(
    Kind("TallGrass", wildlife.TALL_GRASS, 20, 32, solid=False), 1, SEEDS, drop_share=1 / 3
)
ANIMALS = (Species(kinds.SHEEP, hits=6), Species(kinds.COW, hits=6))
ZOMBIE = Species(Kind("Zombie", wildlife.ZOMBIE, 18, 72, roams=True), 12, chase_units_per_tic=2.5)
# A jump rises 36 units, so a lower spider could be dodged by jumping on the spot.
SPIDER = Species(Kind("Spider", wildlife.SPIDER, 28, 40, roams=True), 12, chase_units_per_tic=3.5)

# Coat, head, half width and height.
_BEAST_LOOKS = (
    ("brick", "skin", 24, 40),
    ("slate", "iron", 20, 64),
    ("purple", "pink", 28, 30),
    ("snow", "stone", 16, 76),
    ("orange", "bark", 20, 44),
    ("blue", "slate", 26, 34),
    ("bark", "red", 22, 28),
    ("emerald", "leaves", 16, 60),
    ("stone", "slate", 28, 38),
    ("red", "yellow", 18, 54),
)
BEASTS = tuple(
    Species(
        Kind(
            f"{coat.title()}Beast",
            wildlife.beast(coat, head, half_width, height),
            half_width,
            height,
            roams=True,
            units_per_pixel=2,
        ),
        hits=10,
        chase_units_per_tic=2 + index % 4 / 2,
    )
    for index, (coat, head, half_width, height) in enumerate(_BEAST_LOOKS)
)
