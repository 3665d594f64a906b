"""Writes a task's art, and its rules in DECORATE, as the WAD that the engine starts with.

Each hotbar item is a weapon that acts on whatever is under the crosshair. An object reports
what happens to it by leaving an invisible marker at its own position.
"""

from __future__ import annotations

import functools

from envwrappers.doom.art.palette import palette_lumps, png_bytes
from envwrappers.doom.art.sprites import draw, sprite_lumps
from envwrappers.doom.art.textures import SKY, texture_lumps
from envwrappers.doom.tasks.catalogue import Stage, Task
from envwrappers.doom.tasks.kinds import (
    EYE_HEIGHT_UNITS,
    PLAYER_RADIUS_UNITS,
    REACH_UNITS,
    Button,
    Item,
    Kind,
)
from envwrappers.doom.tasks.layout import generate_scene
from envwrappers.doom.wad import Lump, pack_wad

#: The file that each reset rewrites, relative to the engine's working directory.
SCENE_FILE = "scene.wad"
#: Marker class: the event that it reports.
MARKERS = {"MarkTouched": "touched", "MarkFinished": "finished", "MarkMisplaced": "misplaced"}

FIRST_EDITOR_NUMBER = 20000
_COOL_DOWN_TICS = 5  # Longer than a step, so that one step acts on one object at most.
_HAND_POSITION = (270, 182)  # On the 320x200 screen that weapon sprites are laid out for.
_PLAYER_HEIGHT_UNITS = 56
_WEAPON_STATES: dict[Button, str] = {"attack": "Fire", "use": "AltFire"}


def editor_numbers(task: Task) -> dict[Kind, int]:
    """Return the number that stands for each of the task's kinds in a map."""
    parts = [part.kind for part in generate_scene(task, 0).sites[0].parts]
    placed = [item.places for item in task.hotbar if item.places]
    kinds = dict.fromkeys([*parts, *task.bystanders, *task.landmarks, *placed])
    return {kind: number for number, kind in enumerate(kinds, FIRST_EDITOR_NUMBER)}


@functools.cache
def task_wad(task: Task) -> bytes:
    return textured_task_wad(task, texture_lumps())


def textured_task_wad(task: Task, textures: list[Lump]) -> bytes:
    stages = {stage.kind: stage for stage in task.stages}
    numbers = editor_numbers(task)
    definitions = ["actor HitCount : Inventory { Inventory.MaxAmount 99 }"]
    definitions += map(marker, MARKERS)
    sprites: list[Lump] = []
    for index, (kind, number) in enumerate(numbers.items()):
        sprite = f"K{index:03}"
        definitions.append(_object(kind, number, sprite, stages.get(kind)))
        sprites += _object_sprites(kind, sprite, stages.get(kind))
    return game_wad(definitions, sprites, task.hotbar, textures)


def game_wad(
    definitions: list[str],
    sprites: list[Lump],
    hotbar: tuple[Item, ...],
    textures: list[Lump] | None = None,
) -> bytes:
    """Return the WAD of these actors, with the player, the hotbar's items and the textures."""
    definitions, sprites = list(definitions), list(sprites)
    for index, item in enumerate(hotbar):
        sprite = f"W{index:03}"
        definitions.append(_weapon(item, sprite))
        sprites += _weapon_sprites(item, sprite)
    definitions.append(_player(hotbar))

    map_info = f"""
        gameinfo {{ playerclasses = "Agent" }}
        map "file:{SCENE_FILE}" "scene" {{ sky1 = "{SKY}" }}
    """
    return pack_wad(
        [
            ("DECORATE", "\n".join(definitions).encode("ascii")),
            ("MAPINFO", map_info.encode("ascii")),
            *palette_lumps(),
            *(textures or texture_lumps()),
            ("S_START", b""),
            *sprites,
            ("S_END", b""),
        ]
    )


def marker(name: str) -> str:
    return f"actor {name} {{ +NOBLOCKMAP +NOGRAVITY States {{ Spawn: TNT1 A -1\n Stop }} }}"


def leave(actor: str, misses_in_256: int = 0) -> str:
    """Return a state that puts an actor at the caller's own position."""
    flags = "SXF_NOCHECKPOSITION"
    return f'TNT1 A 0 A_SpawnItemEx("{actor}", 0, 0, 0, 0, 0, 0, 0, {flags}, {misses_in_256})'


def _object(kind: Kind, number: int, sprite: str, stage: Stage | None) -> str:
    flags = ["+SOLID" if kind.solid else "+NOGRAVITY"]
    if kind.reacts:
        flags += ["+SHOOTABLE +NOBLOOD +NODAMAGE +DONTTHRUST +NOTARGET PainChance 256"]
    # Animals wait before they set off, so that the goal view and the first frame agree.
    idle = f"{sprite} A 2 A_Wander\n Loop" if kind.roams else f"{sprite} A -1\n Stop"
    states = f"""
        Spawn: {sprite} A 4
        Idle: {idle}
        Pain: {leave("MarkTouched")}
            Goto Idle
    """
    if stage:
        last_frame = f"{sprite} C" if kind.finished else "TNT1 A"
        states += f"""
        Pain.{stage.item.name}{stage.button}: TNT1 A 0 A_GiveInventory("HitCount")
            TNT1 A 0 A_JumpIfInventory("HitCount", {stage.hits}, "Finished")
            {leave("MarkTouched")}
            {sprite} {"B" if stage.hits > 1 else "A"} 3
            Goto Idle
        Finished: {leave("MarkFinished")}
            TNT1 A 0 A_UnsetShootable
            TNT1 A 0 {"" if kind.finished else "A_UnsetSolid"}
            {last_frame} -1
            Stop
        """
    return f"""
        actor {kind.name} {number} {{
            Radius {kind.radius} Height {kind.height} Scale {kind.units_per_pixel} Speed 2
            {" ".join(flags)}
            States {{ {states} }}
        }}
    """


def _object_sprites(kind: Kind, sprite: str, stage: Stage | None) -> list[Lump]:
    lumps = sprite_lumps(f"{sprite}A", kind.model, kind.units_per_pixel)
    if stage and stage.hits > 1:
        tint = "red" if kind.roams else "iron"
        lumps += sprite_lumps(f"{sprite}B", kind.model, kind.units_per_pixel, tint)
    if stage and kind.finished:
        lumps += sprite_lumps(f"{sprite}C", kind.finished, kind.units_per_pixel)
    return lumps


def _weapon(item: Item, sprite: str) -> str:
    puffs, states = [], []
    for button, state in _WEAPON_STATES.items():
        effect = f"{item.name}{button}"
        # A puff enters its Crash state when it meets the floor or a wall, and not an object.
        miss = ""
        if item.places and button == "use":
            miss = f"Crash: {leave(item.places.name)}\n {leave('MarkMisplaced')}\n Stop"
        puffs.append(f"""
            actor {effect}Puff {{
                +NOBLOCKMAP +NOGRAVITY +PUFFONACTORS +FORCEPAIN DamageType "{effect}"
                States {{ Spawn: TNT1 A 1\n Stop\n {miss} }}
            }}
        """)
        ray = f'A_FireBullets(0, 0, 1, 1, "{effect}Puff", FBF_NORANDOM, {REACH_UNITS[button]})'
        states.append(f"""
            {state}: {sprite} B {_COOL_DOWN_TICS - 2} {ray}
                {sprite} A 2
                Goto Ready
        """)
    # Twenty moves of no duration raise or lower the item within one tic.
    return f"""
        {"".join(puffs)}
        actor {item.name} : Weapon {{
            +WEAPON.NOAUTOAIM +WEAPON.NOALERT +WEAPON.DONTBOB
            States {{
                Ready: {sprite} A 1 A_WeaponReady
                    Loop
                Select: {sprite} {"A" * 20} 0 A_Raise
                    Loop
                Deselect: {sprite} {"A" * 20} 0 A_Lower
                    Loop
                {"".join(states)}
            }}
        }}
    """


def _weapon_sprites(item: Item, sprite: str) -> list[Lump]:
    rgba, (column, row) = draw(item.model, azimuth_degrees=25, units_per_pixel=0.9)
    x, y = _HAND_POSITION
    return [
        (f"{sprite}A0", png_bytes(rgba, (column - x, row - y + 10))),
        (f"{sprite}B0", png_bytes(rgba, (column - x + 20, row - y + 12))),
    ]


def _player(hotbar: tuple[Item, ...]) -> str:
    """Return a player who starts and stops within a few steps, where Doom's slides on."""
    slots = "\n".join(
        f'Player.StartItem "{item.name}"\n Player.WeaponSlot {slot}, {item.name}'
        for slot, item in enumerate(hotbar, 1)
    )
    return f"""
        actor Agent : PlayerPawn {{
            Player.DisplayName "Agent" Health 100 ReactionTime 0
            Radius {PLAYER_RADIUS_UNITS} Height {_PLAYER_HEIGHT_UNITS}
            Player.ViewHeight {EYE_HEIGHT_UNITS}
            Player.AttackZOffset {EYE_HEIGHT_UNITS - _PLAYER_HEIGHT_UNITS // 2}
            Player.ForwardMove 3.8, 2.5
            Player.SideMove 3.96, 3.1
            Player.DamageScreenColor "ff 00 00", 0.3
            {slots}
            States {{
                Spawn: TNT1 A 1 NoDelay A_ChangeVelocity(velx / 2, vely / 2, velz, CVF_REPLACE)
                    Loop
            }}
        }}
    """
