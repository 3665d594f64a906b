"""The S-BC paper's six tasks, and each other kind of id."""

import pytest

from tests.envwrappers.minedojo.game import find


def teleport(blocks):
    return f"/spreadplayers ~ ~ 0 {blocks} false @p"


@pytest.mark.parametrize(("mob", "other"), [("spider", "zombie"), ("zombie", "spider")])
def test_combat(make_env, game, mob, other):
    with make_env(task=f"combat_{mob}") as env:
        assert env.unwrapped.step_limit == 1200
        assert mob in env.reset(seed=3)[1]["prompt"]
        game.then(kills={mob: 0, other: 1})
        game.then(kills={mob: 1, other: 1})
        assert env.step({})[1:3] == (0.0, False)
        _, reward, terminated, truncated, info = env.step({})
        assert (reward, terminated, truncated, info["success"]) == (1.0, True, False, True)
        env.reset()
        assert not env.step({})[4]["success"], "The kill counter outlives a fast reset."
        env.reset(seed=3)
    mission = game.missions[0]
    assert find(mission, "BiomeGenerator").get("biome") == "1"  # Plains.
    assert find(mission, "StartTime").text == "18000"
    assert find(mission, "AllowSpawning").text == "false"
    leather = {f"leather_{piece}" for piece in ("boots", "leggings", "chestplate", "helmet")}
    equipment = {item.get("type") for item in find(mission, "Inventory")}
    assert equipment == {"diamond_sword", "shield", *leather}
    assert teleport(2000) in game.chat()
    summons = [command for command in game.chat() if command.startswith(f"/summon {mob} ")]
    assert summons[0] == summons[2] != summons[1]


@pytest.mark.parametrize(("task", "item"), [(None, "log"), ("harvest_seed", "wheat_seeds")])
def test_harvest(make_env, game, task, item):
    with make_env(task=task) as env:
        assert env.unwrapped.step_limit == 1200
        env.reset(seed=3)
        env.reset()
        game.then(items={"dirt": 3})
        game.then(items={"dirt": 3, item: 1})
        assert env.step({})[1:3] == (0.0, False)
        _, reward, terminated, _, info = env.step({})
    assert (reward, terminated, info["success"], info["failure"]) == (1.0, True, True, None)
    assert info["inventory"] == {"dirt": 3, item: 1}
    assert teleport(5000) in game.chat()


@pytest.mark.parametrize(
    ("task", "prompt"),
    [("find_ocean", "Explore the world to find ocean."), ("dig_hole", "Dig a hole in the ground.")],
)
def test_creative(make_env, game, task, prompt):
    assert make_env(task=task).unwrapped.step_limit == 1200
    with make_env(task=task, step_limit=2) as env:
        env.reset(seed=3)
        info = env.reset()[1]
        assert (info["prompt"], info["success"]) == (prompt, None)
        assert [env.step({})[1:4] for _ in range(2)] == [(0, False, False), (0, False, True)]
    assert teleport(5000) in game.chat()


def test_any_id_runs_with_minedojos_own_range_and_no_step_limit(make_env, game):
    with make_env(task="techtree_from_barehand_to_wooden_sword") as env:
        assert env.unwrapped.step_limit is None
        env.reset(seed=3)
        env.reset()
        game.then(items={"wooden_sword": 1})
        assert env.step({})[1:3] == (1.0, False)
    assert teleport(200) in game.chat()


def test_playthrough_is_stepped_and_judged_and_may_outlive_a_death(make_env, game):
    with make_env(task="playthrough", end_on_death=False, fast_reset=False) as env:
        assert env.unwrapped.step_limit == 8 * 3600 * 4
        env.reset(seed=3)
        assert env.reset()[1]["new_world"]
        game.script.append(lambda world: world.die())
        game.then(items={"dragon_egg": 1})
        assert env.step({})[2:4] == (False, False)
        assert env.step({})[1:3] == (10.0, True)
    assert len(game.missions) == 2
    assert not game.chat()


def test_a_bare_simulator_takes_options_and_keeps_the_users_world_seed(make_env, game):
    options = {"world_seed": "99", "initial_inventory": {2: {"name": "torch", "quantity": 8}}}
    with make_env(task="open-ended", task_options=options, teleport_range=30) as env:
        assert env.reset(seed=3)[1]["prompt"] is None
        env.reset()
        assert env.step({})[1:4] == (0.0, False, False)
    assert find(game.missions[0], "DefaultWorldGenerator").get("seed") == "99"
    assert {teleport(30), "/replaceitem entity @p slot.hotbar.2 minecraft:torch 8 0"} < {
        *game.chat()
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "harvest_1_logs"}, "no task 'harvest_1_logs'.*nearest ids are harvest_1_log,"),
        ({"task_options": {"specified_biome": "moon"}}, "Unknown biome name moon"),
        ({"task": 3}, "task is a MineDojo id or one of combat_spider"),
        ({"task_options": "fast"}, "task_options is a dict"),
        ({"task_options": {"image_size": 64}}, "Leave image_size out"),
        ({"teleport_range": -1}, "teleport_range is a whole number"),
        ({"teleport_range": "9 false @a"}, "teleport_range is a whole number"),
        ({"task": "dig_hole", "engine": object()}, "has its own task"),
    ],
)
def test_bad_settings_are_named_before_the_game_starts(make_env, game, options, message):
    with pytest.raises(ValueError, match=message), make_env(**options) as env:
        env.reset(seed=0)
    assert not game.missions
