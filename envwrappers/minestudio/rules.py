"""The kinds of rule that decide a task. Offsets are (x, y, z) in blocks from the scene's origin.

ROCKET-1 publishes the counters that win ``hunt_cowonly``, ``mine_emerald`` and ``mine_coal``, as
``reward_conf``. Every other signal here is this project's choice.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from envwrappers.actions import Action
from envwrappers.minestudio.state import Cell, State

SUCCESS = "success"
WRONG_TARGET = "wrong_target"

# A player reaches blocks 4.5 away from the eye, and mobs 3.
_BLOCK_SIGHT_BLOCKS = np.arange(0.0, 5.0, 0.02)
_MOB_SIGHT_BLOCKS = np.array([2.0])
_REACH_BOX_BLOCKS = 7
_TREE = ("_log", "_leaves")
_SIDES = ((1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, 1), (0, 0, -1))


@dataclass(frozen=True)
class Evidence:
    """An episode so far.

    Attributes:
        origin: where the player stood while the scene was built.
        gains: how far each counter has risen since the episode began.
        at_attack: the state when attack was last held. Counters rise a little later.
        at_use: the same for use.
    """

    origin: Cell
    now: State
    gains: Counter[str]
    at_attack: State
    at_use: State


class Rule:
    #: How far round the player the rule needs to see blocks.
    sight_blocks: int = 0

    def verdict(self, evidence: Evidence) -> str | None:
        """Return ``SUCCESS``, the cause of a failure, or ``None`` while the episode is open."""
        raise NotImplementedError


@dataclass(frozen=True)
class Counts(Rule):
    """One counter rises, and another does not."""

    wanted: str
    unwanted: str | None = None

    def verdict(self, evidence: Evidence) -> str | None:
        if self.unwanted in evidence.gains:
            return WRONG_TARGET
        return SUCCESS if self.wanted in evidence.gains else None


@dataclass(frozen=True)
class Holds(Rule):
    """The inventory gets one item, and not another."""

    wanted: str
    unwanted: str

    def verdict(self, evidence: Evidence) -> str | None:
        if self.unwanted in evidence.now.items:
            return WRONG_TARGET
        return SUCCESS if self.wanted in evidence.now.items else None


@dataclass(frozen=True)
class KillsRightOfFence(Rule):
    """A mob dies on the -x side of the fence that runs along x = 0, between two values of z."""

    mob: str
    fence_z: tuple[int, int]

    def verdict(self, evidence: Evidence) -> str | None:
        if f"kill_entity:{self.mob}" not in evidence.gains:
            return None
        player, (fence_x, _, origin_z) = evidence.at_attack, evidence.origin
        # No blow passes the fence, so beside it the player's side is the mob's.
        beside_fence = self.fence_z[0] <= player.cell[2] - origin_z <= self.fence_z[1]
        mob_x = player.pose["x"] if beside_fence else player.sight_line(_MOB_SIGHT_BLOCKS)[0, 0]
        return SUCCESS if mob_x < fence_x + 0.5 else WRONG_TARGET


@dataclass(frozen=True)
class OpensChest(Rule):
    """A chest opens, and the first one under the crosshair, or else the nearest to it, is this."""

    wanted: Cell
    others: tuple[Cell, ...]

    def verdict(self, evidence: Evidence) -> str | None:
        if "custom:open_chest" not in evidence.gains:
            return None
        centres = np.add([self.wanted, *self.others], evidence.origin) + 0.5
        points = evidence.at_use.sight_line(_BLOCK_SIGHT_BLOCKS)
        outside = np.maximum(np.abs(points[:, None] - centres) - 0.5, 0)
        gaps = np.linalg.norm(outside, axis=-1)  # (point, chest); ties go to the nearer point.
        return SUCCESS if gaps.argmin() % len(centres) == 0 else WRONG_TARGET


@dataclass(frozen=True)
class Reaches(Rule):
    """One of these blocks lies within some blocks on each axis, and no lower than ``lowest_y``."""

    kinds: tuple[str, ...]
    lowest_y: int
    sight_blocks: int = 1

    def verdict(self, evidence: Evidence) -> str | None:
        for cell, kind in evidence.now.blocks.items():
            if kind in self.kinds:
                offset = np.subtract(cell, evidence.now.cell)
                if np.abs(offset).max() <= self.sight_blocks and offset[1] >= self.lowest_y:
                    return SUCCESS
        return None


class LightsTree(Rule):
    """Flint and steel has been struck, and fire touches a log or leaves."""

    sight_blocks = _REACH_BOX_BLOCKS

    def verdict(self, evidence: Evidence) -> str | None:
        struck = "use_item:flint_and_steel" in evidence.gains
        touched = _touched_by("fire", evidence.now)
        return SUCCESS if struck and any(kind.endswith(_TREE) for kind in touched) else None


@dataclass(frozen=True)
class PlacesAgainst(Rule):
    """A placed block shares a face with a block of another kind."""

    placed: str
    against: str
    sight_blocks: int = _REACH_BOX_BLOCKS

    def verdict(self, evidence: Evidence) -> str | None:
        if self.against in _touched_by(self.placed, evidence.now):
            return SUCCESS
        # The counter may rise a tick before the block shows.
        is_down = self.placed in evidence.now.blocks.values()
        return "misplaced" if is_down and f"use_item:{self.placed}" in evidence.gains else None


def _touched_by(kind: str, state: State) -> Iterator[str]:
    """Yield the kind of every block that shares a face with one of this kind."""
    for (x, y, z), found in state.blocks.items():
        if found == kind:
            for dx, dy, dz in _SIDES:
                yield state.blocks.get((x + dx, y + dy, z + dz), "air")


class Judge:
    """Follows one episode, and applies its task's rule."""

    def __init__(self, rule: Rule, origin: Cell, opening: State) -> None:
        self._rule = rule
        self._origin = origin
        self._opening = self._at_attack = self._at_use = opening

    def verdict(self, action: Action, state: State) -> str | None:
        """Take in a step. Return ``SUCCESS``, the cause of a failure, or ``None``."""
        if action.get("attack"):
            self._at_attack = state
        if action.get("use"):
            self._at_use = state
        gains = state.counts - self._opening.counts
        if not state.alive or "custom:deaths" in gains:
            return "death"
        evidence = Evidence(self._origin, state, gains, self._at_attack, self._at_use)
        return self._rule.verdict(evidence)
