"""Each rule's near misses, on worked positions. The player starts in the block at (0, 0, 0)."""

import math
from collections import Counter

import numpy as np
import pytest

from envwrappers.minestudio.rules import Judge
from envwrappers.minestudio.scenes import SCENES
from envwrappers.minestudio.state import State

ORIGIN = (-373, 64, 830)
PRESSING = {"attack": 1, "use": 1}
SHEEP, CHEST, DOOR = "kill_entity:sheep", "custom:open_chest", "use_item:oak_door"
FLINT = "use_item:flint_and_steel"
DIAMOND = {(0, 0, 4): "diamond_block"}


def state(*counts, x=0.5, z=0.5, pitch=0.0, yaw=0.0, items=(), blocks=None, alive=True):
    pose = {"x": ORIGIN[0] + x, "y": ORIGIN[1], "z": ORIGIN[2] + z, "pitch": pitch, "yaw": yaw}
    placed = {tuple(np.add(ORIGIN, at).tolist()): kind for at, kind in (blocks or {}).items()}
    return State(pose, Counter(counts), frozenset(items), placed, alive)


def judge(task, opening=None):
    return Judge(SCENES[task].rule, ORIGIN, opening or state())


@pytest.mark.parametrize(
    ("task", "after", "verdict"),
    [
        ("hunt_fence", state(SHEEP, x=-3, z=6), "success"),
        ("hunt_fence", state(SHEEP, x=3, z=6), "wrong_target"),
        # Close to the dividing fence, and facing it.
        ("hunt_fence", state(SHEEP, x=-1, z=7, yaw=-90), "success"),
        ("hunt_fence", state(SHEEP, x=2, z=7, yaw=90), "wrong_target"),
        # From in front of the left pen, across to the right.
        ("hunt_fence", state(SHEEP, x=1, z=3, yaw=70), "success"),
        ("hunt_fence", state("kill_entity:pig", x=-3, z=6), None),
        ("hunt_cowonly", state(SHEEP), "wrong_target"),
        ("hunt_cowonly", state(SHEEP, "kill_entity:cow"), "wrong_target"),
        ("mine_emerald", state("mine_block:coal_ore"), None),
        ("interact_chest", state(x=2.5, z=3, pitch=25), None),
        ("interact_chest", state(CHEST, x=2.5, z=3, pitch=25), "success"),
        ("interact_chest", state(CHEST, x=0.5, z=3, pitch=25), "wrong_target"),
        # Along the row from either end, where the line runs on to the other chests.
        ("interact_chest", state(CHEST, x=4, z=5.5, pitch=20, yaw=90), "success"),
        ("interact_chest", state(CHEST, x=-3, z=5.5, pitch=20, yaw=-90), "wrong_target"),
        ("navigate_village", state(blocks={(1, 1, 0): "sandstone"}), None),
        ("navigate_village", state(blocks={(0, -1, 0): "smooth_sandstone"}), None),
        ("navigate_village", state(blocks={(4, 1, 0): "smooth_sandstone"}), None),
        ("navigate_ocean", state(blocks={(2, -1, 0): "water"}), None),
        ("tool_fire", state(FLINT, blocks={(0, 0, 2): "fire", (0, 0, 4): "oak_log"}), None),
        ("tool_fire", state(blocks={(0, 0, 2): "fire", (0, 1, 2): "oak_leaves"}), None),
        ("tool_fire", state(FLINT, blocks={(0, 0, 2): "fire", (0, 1, 2): "oak_leaves"}), "success"),
        ("tool_lava", state(items=["water_bucket"]), "wrong_target"),
        ("tool_lava", state(alive=False), "death"),
        ("tool_lava", state("custom:deaths"), "death"),
        ("place_door", state(DOOR, blocks={**DIAMOND, (0, 1, 4): "oak_door"}), "success"),
        ("place_door", state(DOOR, blocks={**DIAMOND, (1, 0, 3): "oak_door"}), "misplaced"),
        ("place_door", state(DOOR, blocks=DIAMOND), None),
        ("place_door", state(blocks={**DIAMOND, (5, 0, 0): "oak_door"}), None),
    ],
)
def test_verdicts(task, after, verdict):
    assert judge(task).verdict(PRESSING, after) == verdict


def test_counts_from_before_the_episode_do_not_win():
    mined = "mine_block:coal_ore"
    following = judge("mine_coal", opening=state(mined))
    assert following.verdict({}, state(mined)) is None
    assert following.verdict({}, state(mined, mined)) == "success"


def test_a_late_counter_is_judged_by_the_aim_at_the_click():
    following = judge("interact_chest")
    assert following.verdict({"use": 1}, state(x=1.5, z=3, pitch=25, yaw=-22)) is None
    assert following.verdict({}, state(CHEST, x=1.5, z=3, pitch=25, yaw=22)) == "success"


def test_aiming_at_a_chests_front_from_anywhere_before_the_row_picks_it():
    rng = np.random.default_rng(0)
    for _ in range(200):
        chest_x = rng.choice([-2, 0, 2])
        dx, dz = rng.uniform(-2.5, 2.5), rng.uniform(0.5, 3)
        drop = 1.62 - rng.uniform(0.1, 0.8)
        aimed = state(
            CHEST,
            x=chest_x + rng.uniform(0.1, 0.9) - dx,
            z=5 - dz,
            pitch=math.degrees(math.atan2(drop, math.hypot(dx, dz))),
            yaw=math.degrees(math.atan2(-dx, dz)),
        )
        expected = "success" if chest_x == 2 else "wrong_target"
        assert judge("interact_chest").verdict(PRESSING, aimed) == expected


@pytest.mark.parametrize("from_the_feet", [False, True])
def test_neighbouring_blocks_stay_apart_whichever_way_offsets_are_counted(from_the_feet):
    for feet in np.random.default_rng(0).uniform(-900, 900, (50, 3)):
        cells = np.floor(feet).astype(int) + np.array([[-1, 0, 0], [0, 0, 0], [1, -1, 1]])
        offsets = np.float32(cells - (feet if from_the_feet else np.floor(feet))).tolist()
        report = {
            "location": dict(zip(("xpos", "ypos", "zpos"), feet, strict=True), pitch=0, yaw=0),
            "voxels": [dict(zip("xyz", each, strict=True), type="sand") for each in offsets],
            **{"counters": {}, "items": [], "health": 20},
        }
        assert list(State.from_report(report).blocks) == [*map(tuple, cells.tolist())]
