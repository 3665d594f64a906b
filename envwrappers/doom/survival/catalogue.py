"""The survival tasks, as data."""

from __future__ import annotations

from dataclasses import dataclass

from envwrappers.doom.survival import species
from envwrappers.doom.survival.species import Species
from envwrappers.doom.tasks import kinds
from envwrappers.doom.tasks.kinds import Item


@dataclass(frozen=True)
class SurvivalTask:
    """What wins an episode.

    Attributes:
        quarry: killing one of these wins or, if it drops something, collecting that. With none,
            the task is to stay in the cave. One of those that chase is put near the player.
    """

    name: str
    quarry: tuple[Species, ...]
    item: Item = kinds.HAND
    step_limit: int = 400

    @property
    def enemies(self) -> tuple[Species, ...]:
        return tuple(each for each in self.quarry if each.chase_units_per_tic)

    @property
    def inhabitants(self) -> tuple[Species, ...]:
        return (species.TREE, species.TALL_GRASS, *species.ANIMALS, *self.enemies)

    def is_won_by(self, event: str, name: str) -> bool:
        return any(
            (event, name)
            == (("collected", each.drop.name) if each.drop else ("killed", each.kind.name))
            for each in self.quarry
        )


SURVIVAL_TASKS = {
    task.name: task
    for task in (
        SurvivalTask("combat_spider", (species.SPIDER,), kinds.SWORD),
        SurvivalTask("combat_zombie", (species.ZOMBIE,), kinds.SWORD),
        SurvivalTask("harvest_log", (species.TREE,)),
        SurvivalTask("harvest_seed", (species.TALL_GRASS,)),
        SurvivalTask("find_cave", (), step_limit=1000),
        SurvivalTask("combat_beast", species.BEASTS, kinds.SWORD),
        SurvivalTask("hunt_animal", species.ANIMALS),
    )
}
