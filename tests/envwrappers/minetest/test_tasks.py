"""The judge, the masks and the scripted teacher, in the real game."""

import contextlib
import math

import numpy as np
import pytest

from envwrappers import Goal, Interaction
from envwrappers.camera import wrap_degrees
from envwrappers.minetest.scene import bounds_of, mask_of, shapes_of
from tests.envwrappers.minetest.playing import make, resting_pose, step_until, teach


@pytest.fixture(scope="module")
def playing():
    """Make environments that hand one game on, since it is slow to start and knows of no task."""
    idle_games = []

    @contextlib.contextmanager
    def in_a_running_game(task, **options):
        with make(task, **options) as env:
            env.unwrapped._game = idle_games.pop() if idle_games else None
            yield env
            if game := env.unwrapped._game:
                idle_games.append(game)
                env.unwrapped._game = None

    yield in_a_running_game
    for game in idle_games:
        game.close()


def events_of(steps):
    return [(event["event"], event["object"]) for _, info in steps for event in info["events"]]


def overlap(a, b):
    return (a & b).sum() / (a | b).sum()


def wins(env, seed, *events):
    steps, reward = teach(env, seed)
    last = steps[-1][1]
    assert (last["success"], last["failure"], reward) == (True, None, 1.0)
    assert events_of(steps)[-len(events) :] == list(events)
    scene, event = env.unwrapped.episode.scene, last["events"][-1]
    centres = [bounds_of(site.parts).mean(axis=0) for site in scene.sites]
    distances = [math.dist(centre, [event[axis] for axis in "xyz"]) for centre in centres]
    assert np.argmin(distances) == scene.target
    return steps


def loses_to_the_decoy(env, seed, true_goal):
    steps, reward = teach(env, seed, decoy=True)
    last, goal = steps[-1][1], steps[0][0]
    assert (last["success"], last["failure"], reward) == (False, "wrong_target", 0.0)
    assert np.array_equal(goal["goal_view"], true_goal["goal_view"])
    assert not (goal["goal_mask"] & true_goal["goal_mask"]).any()


@pytest.mark.parametrize(
    ("task", "interaction", "event"),
    [
        ("mine_emerald", Interaction.MINE, ("dug", "crossview:emerald_ore")),
        ("interact_chest", Interaction.USE, ("opened", "default:chest")),
        ("place_minecart", Interaction.USE, ("placed", "carts:cart")),
    ],
)
def test_the_marked_object_wins_and_its_look_alike_loses(playing, task, interaction, event):
    with playing(task) as env:
        first_obs = wins(env, 5, event)[0][0]
        assert first_obs["interaction"] == interaction
        loses_to_the_decoy(env, 5, first_obs)


def test_coal_on_a_ledge_takes_the_pickaxe_and_an_upward_look(playing):
    with playing("mine_coal", target_mask=True, resolution=(160, 120)) as env:
        steps = wins(env, 1, ("dug", "default:stone_with_coal"))
        first, last = steps[0][1], steps[-1][1]
        assert last["pose"]["pitch"] < -5
        assert first["target_mask"].shape == (120, 160)
        assert first["target_mask"].any()
        assert not last["target_mask"].any()
        assert overlap(env.unwrapped.goal_object_map() == 1, steps[0][0]["goal_mask"] > 0) > 0.7
        assert 1 not in env.unwrapped.object_map()


def test_the_tree_is_found_and_felled_and_has_no_decoy(playing):
    with playing("harvest_log", target_mask=True) as env:
        steps = wins(env, 0, ("dug", "default:aspen_tree"))
        assert not steps[0][1]["target_mask"].any()
        with pytest.raises(ValueError, match="no decoy"):
            env.reset(seed=0, options={"decoy": True})


def test_a_houses_mask_moves_to_the_chest_once_the_door_is_open(playing):
    with playing("interact_house", target_mask=True) as env:
        steps = wins(env, 4, ("opened", "doors:door_wood"), ("opened", "default:chest"))
        opened = next(index for index, (_, info) in enumerate(steps) if info["events"])
        before, after = (steps[index][1]["target_mask"].mean() for index in (opened - 1, opened))
        assert after < 0.1 < before
        loses_to_the_decoy(env, 4, steps[0][0])


def head_straight_for_the_target(env, seed):
    env.reset(seed=seed, options={"viewpoint": "first"})
    scene = env.unwrapped.episode.scene
    heading = scene.start.facing(bounds_of(scene.sites[scene.target].marked).mean(axis=0)).yaw
    env.step({"camera": [0, wrap_degrees(heading - scene.start.yaw)]})
    resting_pose(env)
    return scene


def test_the_village_is_reached_round_walls_too_high_to_jump(playing):
    with playing("navigate_village") as env:
        wins(env, 1, ("arrived", "site"))
        scene = head_straight_for_the_target(env, 1)
        walls = shapes_of(box for box in scene.scenery if "low_wall" in box.node)[..., ::2]

        def gap(info):
            here = info["pose"]["x"], info["pose"]["z"]
            return np.maximum(walls[:, 0] - here, here - walls[:, 1]).max(axis=1).min()

        step_until(env, {"forward": 1}, lambda info: gap(info) < 0.5)
        jumps = []

        def has_jumped_for_long(info):
            jumps.append(info)
            return sum(each["pose"]["y"] > 3 for each in jumps) >= 10

        step_until(env, {"forward": 1, "jump": 1}, has_jumped_for_long)
        assert min(map(gap, jumps)) > 0.25  # The player is 0.6 wide.


def test_the_ocean_is_reached_round_the_lava_and_not_through_it(playing):
    with playing("navigate_ocean") as env:
        wins(env, 1, ("arrived", "site"))
        head_straight_for_the_target(env, 1)
        assert step_until(env, {"forward": 1}, lambda info: info["failure"])["failure"] == "death"


def finish(env):
    teacher = env.unwrapped.make_teacher()
    return step_until(env, lambda _: teacher.act(), lambda info: info["success"] or info["failure"])


def test_the_verb_approach_is_won_by_arriving_and_lost_by_opening(playing):
    with playing("interact_chest", viewpoint="first") as env:
        with pytest.raises(ValueError, match="takes the verb use or approach, not 'mine'"):
            env.reset(options={"verb": "mine"})
        steps, reward = teach(env, 5, verb="approach")
        (obs, opening), (_, last) = steps[0], steps[-1]
        assert (obs["interaction"], opening["verbs"]) == (Interaction.APPROACH, ("use", "approach"))
        assert (reward, last["success"], events_of(steps)) == (1.0, True, [("arrived", "site")])
        x, _, z = env.unwrapped.episode.scene.things[1].marked[0].low
        assert math.dist((x, z), (last["pose"]["x"], last["pose"]["z"])) < 1.75

        env.reset(seed=5, options={"verb": "approach"})
        teacher = env.unwrapped.make_teacher()
        info = step_until(
            env, lambda _: teacher.act() | {"use": 1}, lambda x: x["success"] or x["failure"]
        )
        assert info["failure"] == "wrong_interaction"


def test_the_judge_the_mask_and_the_teacher_follow_a_new_goal(playing):
    with playing("mine_emerald", target_mask=True) as env:
        adapter, (obs, _) = env.unwrapped, env.reset(seed=5)
        other = adapter.goal_object_map() == 2
        adapter.set_goal(Goal(obs["goal_view"], other, "use"))
        assert env.step({})[4]["success"] is None
        adapter.set_goal(Goal(obs["goal_view"], other, "mine"))
        np.testing.assert_array_equal(env.step({})[4]["target_mask"], adapter.object_map() == 2)
        info = finish(env)
        dug = tuple(info["events"][-1][axis] for axis in "xyz")
        assert info["success"] and dug == adapter.episode.scene.things[2].marked[0].low


@pytest.fixture(scope="module")
def doors(playing):
    with playing("place_door", target_mask=True) as env:
        yield env


def test_masks_cover_the_diamond_blocks_pixels_even_in_mid_turn(doors):
    def is_diamond(picture):
        red, green, blue = picture.astype(int).transpose(2, 0, 1)
        return (abs(green - blue) < 25) & (green - red > 8) & (blue > 90)

    obs, info = doors.reset(seed=1)
    scene = doors.unwrapped.episode.scene
    blocks = [site.marked[0] for site in scene.sites]
    shown = mask_of(blocks, scene.objects, scene.side_camera, (640, 360))
    assert overlap(shown, is_diamond(obs["goal_view"])) > 0.9
    assert is_diamond(obs["goal_view"])[obs["goal_mask"] == 1].mean() > 0.9
    for turn in (0, 10, 10, -10, -10, -10, -10, 10):
        obs, *_, info = doors.step({"camera": [1, turn], "forward": 1})
        pose = scene.start._replace(**info["pose"])
        assert (
            overlap(mask_of(blocks, scene.objects, pose, (640, 360)), is_diamond(obs["pov"])) > 0.9
        )
        assert is_diamond(obs["pov"])[info["target_mask"] == 1].mean() > 0.9


def test_a_door_must_touch_the_marked_block(doors):
    steps = wins(doors, 1, ("placed", "doors:door_wood_a"))
    assert steps[-1][1]["pose"]["pitch"] > 5
    loses_to_the_decoy(doors, 1, steps[0][0])
    doors.reset(seed=1)
    doors.step({"camera": [50, 0]})
    resting_pose(doors)
    assert step_until(doors, {"use": 1}, lambda info: info["failure"])["failure"] == "misplaced"


def test_the_first_viewpoint_is_the_first_frame(doors):
    obs, info = doors.reset(seed=2, options={"viewpoint": "first"})
    assert np.array_equal(obs["goal_view"], obs["pov"])
    assert (obs["goal_mask"] != info["target_mask"]).sum() <= 2
