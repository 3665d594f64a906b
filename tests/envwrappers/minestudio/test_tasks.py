"""The twelve scenes as the game hears them, and each judge's verdict on what it then reports."""

import numpy as np
import pytest

from envwrappers import INTERACTION12, EngineCrashed, Goal, Interaction
from envwrappers.minestudio.scenes import SCENES

pytestmark = pytest.mark.usefixtures("server")

PLAINS = {"-373 64 830", "-232 67 887", "-160 65 900"}


def fence(is_post):
    cells = [(x, z) for x in range(-9, 10) for z in range(-5, 12) if is_post(x, z)]
    return {(x, y, z): "acacia_fence" for x, z in cells for y in (0, 1)}


PENS = fence(
    lambda x, z: (
        abs(x) <= 8
        and 5 <= z <= 10
        and (x in (-8, 0, 8) or z == 10 or (z == 5 and abs(x) not in (2, 3, 4)))
    )
)
RING = fence(lambda x, z: max(abs(x), abs(z)) == 4)
CHESTS = {(x, 0, 5): "chest" for x in (-2, 0, 2)}
POOLS = {
    (x, -1, z): kind
    for x, kind in {-2: "water", -1: "water", 1: "lava", 2: "lava", 3: "dirt"}.items()
    for z in (3, 4)
}
RAILS = {(x, 0, 4): "rail" for x in range(-3, 4)}
PLINTHS = {(2, 0, 4): "coal_block", (0, 0, 4): "diamond_block", (-2, 0, 4): "stone"}


def count(group, name, turn=0.0):
    def happen(game):
        game.counters[group][name] += 1
        game.yaw += turn

    return happen


def put(blocks, used=None):
    def happen(game):
        for offset, kind in blocks.items():
            game.blocks[tuple(np.add(game.cell, offset).tolist())] = kind
        if used:
            game.counters["use_item"][used] += 1

    return happen


# Spawns, held item, blocks, interaction, and what wins.
EXPECTED = {
    "hunt_fence": (PLAINS, "diamond_sword", PENS, "HUNT", count("kill_entity", "sheep", turn=30)),
    "hunt_cowonly": (PLAINS, "diamond_sword", RING, "HUNT", count("kill_entity", "cow")),
    "mine_emerald": (
        *({"634 15 380"}, "diamond_pickaxe", {}, "MINE"),
        count("mine_block", "emerald_ore"),
    ),
    "mine_coal": (
        *({"-923.5 78 766.5"}, "diamond_pickaxe", {}, "MINE"),
        count("mine_block", "coal_ore"),
    ),
    "interact_chest": (PLAINS, None, CHESTS, "USE", count("custom", "open_chest", turn=-22)),
    "interact_house": ({"201 66 -856"}, None, {}, "USE", count("custom", "open_chest")),
    "navigate_village": (
        *({"-129 72 -1490"}, None, {}, "APPROACH"),
        put({(3, 1, 3): "cut_sandstone"}),
    ),
    "navigate_ocean": ({"-1874 67 353"}, None, {}, "APPROACH", put({(1, -1, 1): "water"})),
    "tool_fire": (
        *({"-145 67 -495"}, "flint_and_steel", {}, "USE"),
        put({(0, 0, 4): "fire", (0, 0, 5): "birch_log"}, used="flint_and_steel"),
    ),
    "tool_lava": (PLAINS, "bucket", POOLS, "USE", lambda game: game.items.append("lava_bucket")),
    "place_minecart": (PLAINS, "minecart", RAILS, "USE", count("use_item", "minecart")),
    "place_door": (PLAINS, "oak_door", PLINTHS, "USE", put({(0, 0, 3): "oak_door"}, "oak_door")),
}


@pytest.fixture(scope="module")
def make_env(make_env):
    """Make environments that share a worker, which is slow to start and knows of no task."""
    with make_env() as lender:

        def make_borrower(**options):
            env = make_env(**options)
            env.unwrapped._call = lender.unwrapped._call
            return env

        yield make_borrower


@pytest.mark.parametrize("task", INTERACTION12)
def test_a_scene_is_built_as_published_and_can_be_won(make_env, server, task):
    spawns, item, blocks, interaction, win = EXPECTED[task]
    with make_env(task=task, mapping="paper", resolution=(320, 180)) as env:
        obs, info = env.reset(seed=1_000_000)
        game = server.game
        assert game.seed == 19961103
        assert game.steps[20]["chat"].removeprefix("/tp @a ") in spawns
        assert not any("chat" in step for step in game.steps[21:71] + game.steps[-30:])
        assert len(game.steps) == 20 + 50 + 30 + len(game.commands)
        assert {tuple(np.subtract(at, game.cell)): it for at, it in game.blocks.items()} == blocks
        assert game.items == ([item] if item else [])
        assert any("night_vision" in each for each in game.commands) == (task == "mine_emerald")

        assert info["prompt"].startswith("the ")
        assert info["interaction"] is Interaction[interaction]
        assert obs["interaction"] == Interaction.NONE
        assert not obs["goal_view"].any()
        assert env.unwrapped.step_limit == 2000

        assert env.step({})[1:4] == (0.0, False, False)
        win(game)
        _, reward, terminated, truncated, info = env.step({"attack": 1, "use": 1})
        assert (reward, terminated, truncated) == (1.0, True, False)
        assert (info["success"], info["failure"]) == (True, None)


def test_another_interaction_than_the_tasks_is_not_judged(make_env, server):
    view = np.zeros((2, 2, 3), np.uint8)
    with make_env(task="mine_coal") as env:
        for interaction, outcome in (("approach", (False, None)), ("mine", (True, True))):
            env.reset(seed=0, options={"goal": Goal(view, np.eye(2), interaction)})
            server.game.counters = {"mine_block": {"coal_ore": 1}}
            _, _, terminated, _, info = env.step({"attack": 1})
            assert (terminated, info["success"]) == outcome


def test_a_seed_fixes_the_spawn_and_the_herds_and_the_wrong_sheep_loses(make_env, server):
    with make_env(task="hunt_fence") as env:
        for seed in (3, 4, 3):
            env.reset(seed=seed)
        first, other, again = server.games[-3:]
        assert first.commands == again.commands != other.commands
        assert [(kind, y, z) for kind, _, y, z in first.mobs] == [("sheep", 3, 7)] * 6
        assert [np.floor(x) for _, x, _, _ in first.mobs] == [-4] * 3 + [3] * 3

        count("kill_entity", "sheep", turn=-30)(again)
        _, reward, terminated, _, info = env.step({"attack": 1})
        assert (reward, terminated, info["failure"]) == (0.0, True, "wrong_target")


def test_mobs_land_within_their_published_ranges():
    for seed in range(50):
        commands = SCENES["hunt_cowonly"].commands(np.random.default_rng(seed))
        mobs = [command.split()[-5:] for command in commands if "summon" in command]
        sides = [("minecraft:sheep", "~-3.000")] * 2 + [("minecraft:cow", "~3.000")] * 2
        assert [(kind, x) for kind, x, *_ in mobs] == sides
        assert all(abs(float(z[1:])) <= 3 and age == "{Age:0}" for *_, z, age in mobs)


def flood(game):
    put({(1, 0, 0): "water"})(game)


def remove_ground(game):
    game.ground_y = -1


def end_while_building(game):
    game.done = len(game.steps) > 30


@pytest.mark.parametrize(
    ("task", "ignored", "on_step", "cause"),
    [
        ("mine_coal", "/tp", None, r"sent to \(-923.5, 78, 766.5\) and is at \(0, 64, 0\)"),
        ("mine_coal", "/replaceitem", None, "not given the scene's diamond_pickaxe"),
        ("navigate_ocean", (), flood, "decided before the first step"),
        ("navigate_ocean", (), remove_ground, "no ground under the player"),
        ("mine_coal", (), end_while_building, "ended its world"),
    ],
)
def test_a_scene_that_went_wrong_is_not_played(make_env, server, task, ignored, on_step, cause):
    server.obeys = lambda command: not command.startswith(ignored)
    server.on_step = on_step or server.on_step
    with make_env(task=task) as env, pytest.raises(EngineCrashed, match=cause):
        env.reset(seed=0)
