"""Writes a survival task's rules in DECORATE. As in the other tasks, events leave markers."""

from __future__ import annotations

import functools

from envwrappers.doom.art.sprites import sprite_lumps
from envwrappers.doom.survival.catalogue import SurvivalTask
from envwrappers.doom.survival.species import PICKUP_UNITS, Species
from envwrappers.doom.tasks.actors import FIRST_EDITOR_NUMBER, game_wad, leave, marker
from envwrappers.doom.tasks.kinds import Kind
from envwrappers.doom.wad import Lump

#: Five bites kill the player.
BITE_DAMAGE = 20
_BITE_TICS = 24
_STRIDE_TICS = 2


def editor_numbers(task: SurvivalTask) -> dict[Kind, int]:
    return {each.kind: number for number, each in enumerate(task.inhabitants, FIRST_EDITOR_NUMBER)}


def markers(task: SurvivalTask) -> dict[str, tuple[str, str]]:
    """Return the event and the object that each marker class reports."""
    events = [(each.end_event, each.kind.name) for each in task.inhabitants]
    events += [("collected", each.drop.name) for each in task.inhabitants if each.drop]
    return {event + name: (event, name) for event, name in events}


@functools.cache
def task_wad(task: SurvivalTask) -> bytes:
    definitions = [marker(name) for name in markers(task)]
    sprites: list[Lump] = []
    numbers = editor_numbers(task)
    for index, each in enumerate(task.inhabitants):
        kind = each.kind
        if each.drop:
            definitions.append(_drop(each.drop, f"D{index:03}"))
            sprites += sprite_lumps(f"D{index:03}A", each.drop.model, each.drop.units_per_pixel)
        definitions.append(_inhabitant(each, numbers[kind], f"K{index:03}", task.item.name))
        for frame, tint in (("A", None), ("B", "red" if kind.roams else "iron")):
            sprites += sprite_lumps(f"K{index:03}{frame}", kind.model, kind.units_per_pixel, tint)
    return game_wad(definitions, sprites, (task.item,))


def _inhabitant(species: Species, number: int, sprite: str, item: str) -> str:
    kind = species.kind
    if species.chase_units_per_tic:
        # A bite, once begun, is not stopped by a blow, so holding attack is no shield.
        life = f"""
            Spawn: {sprite} A 1 A_Look
                Loop
            See:
            Idle: {sprite} A {_STRIDE_TICS} A_Chase
                Loop
            Melee: TNT1 A 0 A_ChangeFlag("NOPAIN", 1)
                {sprite} A {_BITE_TICS // 3} A_FaceTarget
                {sprite} A {_BITE_TICS - _BITE_TICS // 3} A_CustomMeleeAttack({BITE_DAMAGE})
                TNT1 A 0 A_ChangeFlag("NOPAIN", 0)
                Goto See
        """
    else:
        idle = (
            f"{sprite} A {_STRIDE_TICS} A_Wander\n Loop" if kind.roams else f"{sprite} A -1\n Stop"
        )
        life = f"Spawn: {sprite} A 1\n Idle: {idle}"
    drop = ""
    if species.drop:
        misses_in_256 = round(256 * (1 - species.drop_share))
        drop = leave(species.drop.name, misses_in_256)
    return f"""
        actor {kind.name} {number} {{
            Radius {kind.radius} Height {kind.height} Scale {kind.units_per_pixel}
            Health {species.hits} Speed {_STRIDE_TICS * species.chase_units_per_tic or 2}
            ReactionTime 0 DamageFactor "{item}use", 0
            {"+SOLID" if kind.solid else ""} +SHOOTABLE +NOBLOOD +DONTTHRUST +LOOKALLAROUND +CANPASS
            States {{
                {life}
                Pain.{item}attack: {sprite} B 2
                    Goto Idle
                Death: {leave(species.end_event + kind.name)}
                    {drop}
                    Stop
            }}
        }}
    """


def _drop(kind: Kind, sprite: str) -> str:
    return f"""
        actor {kind.name} {{
            Radius {kind.radius} Height {kind.height} +NOBLOCKMAP
            States {{
                Spawn: {sprite} A 2
                    {sprite} A 0 A_CheckRange({PICKUP_UNITS}, "Spawn")
                    {leave("collected" + kind.name)}
                    Stop
            }}
        }}
    """
