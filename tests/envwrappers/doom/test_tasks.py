"""The twelve tasks in the real engine."""

import math

import numpy as np
import pytest

from envwrappers import FIRST_EVALUATION_SEED, INTERACTION12, VIEWPOINTS, Goal, Interaction
from envwrappers.doom import DoomEnv
from envwrappers.tasks import LANDMARK_OFFSET
from policies import RandomPolicy

SEEDS = range(FIRST_EVALUATION_SEED, FIRST_EVALUATION_SEED + 8)
SMALL = (256, 144)
EVERY_LOOK_ALIKE = {1, 2, 3}


@pytest.fixture(scope="module", params=INTERACTION12)
def env(request):
    with DoomEnv(request.param, resolution=SMALL, target_mask=True, instance_masks=True) as env:
        yield env


def play(env, act, seed, **options):
    obs, info = env.reset(seed=seed, options=options)
    infos = [info]
    while True:
        obs, reward, terminated, truncated, info = env.step(act(obs))
        infos.append(info)
        assert reward == info["success"]
        if terminated or truncated:
            assert truncated == (info["failure"] == "timeout")
            return infos


def test_the_teacher_succeeds_from_every_viewpoint(env):
    for seed in SEEDS:
        infos = play(env, env.make_teacher().act, seed, viewpoint=VIEWPOINTS[seed % 4])
        assert infos[-1]["success"], (seed, infos[-1]["failure"])
        if env.level.task.name.startswith("navigate"):
            assert len(infos) > 60


def test_the_teacher_sent_to_the_decoy_fails(env):
    for seed in SEEDS[:3]:
        last = play(env, env.make_teacher(decoy=True).act, seed, decoy=True)[-1]
        assert last["failure"] == "wrong_target"


def test_idling_and_random_play_score_nothing(env):
    assert play(env, lambda obs: {}, SEEDS[0])[-1]["failure"] == "timeout"
    assert not play(env, RandomPolicy(seed=0).act, SEEDS[0])[-1]["success"]


def test_both_cameras_see_every_look_alike_and_some_landmarks(env):
    for seed in SEEDS[:4]:
        for viewpoint in ("side", "opposite"):
            _, info = env.reset(seed=seed, options={"viewpoint": viewpoint})
            shared = set(np.intersect1d(info["instances"], info["goal_instances"]).tolist())
            assert shared >= EVERY_LOOK_ALIKE
            assert max(shared) > LANDMARK_OFFSET


def test_the_first_viewpoint_is_the_first_frame_and_hidden_starts_blind(env):
    for seed in SEEDS[:4]:
        obs, info = env.reset(seed=seed, options={"viewpoint": "first"})
        np.testing.assert_array_equal(obs["goal_view"], obs["pov"])
        np.testing.assert_array_equal(obs["goal_mask"], info["target_mask"])
        np.testing.assert_array_equal(env.reset(seed=seed)[0]["pov"], obs["pov"])
        obs, info = env.reset(seed=seed, options={"viewpoint": "hidden"})
        assert obs["goal_mask"].any() and not info["target_mask"].any()
        assert info["goal_instances"].max() > LANDMARK_OFFSET


def test_the_decoy_changes_the_mask_and_nothing_else(env):
    (true, true_info), (decoy, decoy_info) = (
        env.reset(seed=SEEDS[0], options={"decoy": flag}) for flag in (False, True)
    )
    for key in ("pov", "goal_view", "interaction"):
        np.testing.assert_array_equal(true[key], decoy[key])
    np.testing.assert_array_equal(true_info["target_mask"], decoy_info["target_mask"])
    assert decoy["goal_mask"].any() and not (true["goal_mask"] & decoy["goal_mask"]).any()


def test_a_seed_repeats_its_episode_in_another_engine_and_at_another_size():
    def frames_and_poses(env, seed):
        env.reset(seed=seed)
        moves = np.random.default_rng(0).uniform(-2, 2, (40, 2))
        steps = [env.step({"camera": move, "left": 1}) for move in moves]
        return np.array([step[0]["pov"] for step in steps]), [step[-1]["pose"] for step in steps]

    with DoomEnv("hunt_cowonly", resolution=SMALL) as one:
        other_frames, _ = frames_and_poses(one, 1)
        frames, poses = frames_and_poses(one, 0)
    with DoomEnv("hunt_cowonly", resolution=SMALL) as two:
        np.testing.assert_array_equal(frames_and_poses(two, 0)[0], frames)
    with DoomEnv("hunt_cowonly", resolution=(333, 250)) as odd:
        assert frames_and_poses(odd, 0)[1] == poses
    assert not np.array_equal(other_frames, frames)


def test_a_mask_is_exactly_the_pixels_that_the_object_draws():
    with DoomEnv("mine_emerald", target_mask=True) as env:
        obs, info = env.reset(seed=SEEDS[0])
        teacher = env.make_teacher()
        while not info["events"]:
            obs, *_, info = env.step(teacher.act(obs))
        for _ in range(20):  # Come to rest, then finish the ore without moving.
            before, *_, info = env.step({})
        mask = info["target_mask"].astype(bool)
        while not info["success"]:
            after, *_, info = env.step({"attack": 1})
    changed = (before["pov"] != after["pov"]).any(axis=-1)
    changed[220:, 420:] = mask[220:, 420:] = False  # The pickaxe swings in this corner.
    assert mask.sum() > 5000 and not (changed & ~mask).any()
    assert (changed & mask).sum() > 0.97 * mask.sum()  # A few greys match what lay behind.


def test_sheep_roam_and_stay_in_their_pens():
    with DoomEnv("hunt_fence", resolution=SMALL) as env:
        env.reset(seed=0)
        world, travelled = env.level.world, {}
        for _ in range(140):
            env.step({})
            for site in world.scene.sites:
                sheep = site.parts[0]
                assert site.enclosure.contains(*world.position(sheep))
                moved = math.dist(world.position(sheep), (sheep.x, sheep.y))
                travelled[sheep] = max(moved, travelled.get(sheep, 0))
    assert min(travelled.values()) > 20


def test_the_house_needs_its_door_and_then_the_chest_inside():
    with DoomEnv("interact_house", resolution=SMALL) as env:
        teacher = env.make_teacher()
        infos = play(env, teacher.act, SEEDS[0])
        finished = [e["object"] for i in infos for e in i["events"] if e["event"] == "finished"]
        assert finished == ["HouseDoor", "Chest"]
        house = env.level.world.scene.sites[env.level.world.scene.target]
        assert infos[-1]["pose"]["y"] > house.y - 96
        shut_out = play(env, lambda obs: {**teacher.act(obs), "use": 0, "forward": 1}, SEEDS[0])
        assert max(info["pose"]["y"] for info in shut_out) < house.y - 96


@pytest.mark.parametrize("task", ["tool_lava", "place_minecart", "place_door", "mine_coal"])
def test_some_tasks_cannot_be_done_without_pitch(task):
    with DoomEnv(task, mapping="paper", resolution=SMALL) as env:
        teacher = env.make_teacher()
        last = play(env, lambda obs: {**teacher.act(obs), "use": 1, "attack": 1}, SEEDS[0])[-1]
    assert last["failure"] == "timeout"


@pytest.mark.parametrize(("task", "button"), [("tool_fire", "use"), ("mine_coal", "attack")])
def test_the_wrong_item_touches_and_never_finishes(task, button):
    with DoomEnv(task, resolution=SMALL) as env:
        teacher = env.make_teacher()
        stubborn = {"hotbar.2": 0, "hotbar.3": 0, button: 1}
        infos = play(env, lambda obs: {**teacher.act(obs), **stubborn}, SEEDS[0])
    assert {event["event"] for info in infos for event in info["events"]} == {"touched"}
    assert infos[-1]["failure"] == "timeout"


def test_a_door_put_on_the_grass_is_misplaced():
    with DoomEnv("place_door", resolution=SMALL) as env:
        assert play(env, lambda obs: {"camera": [10, 0], "use": 1}, 0)[-1]["failure"] == "misplaced"


def test_hitting_a_sheep_fails_the_cow_hunt():
    with DoomEnv("hunt_cowonly", resolution=SMALL) as env:

        def chase_a_sheep(obs):
            world = env.level.world
            there = world.position(world.scene.bystanders[0])
            near = world.player.distance_to(*there) < 90
            return {"camera": [0, world.player.bearing_to(*there)], "forward": 1, "attack": near}

        last = play(env, chase_a_sheep, 0)[-1]
    assert (last["failure"], last["events"][0]["object"]) == ("wrong_target", "Sheep")


def test_walking_straight_to_the_ocean_ends_in_lava():
    with DoomEnv("navigate_ocean", resolution=SMALL) as env:

        def beeline(obs):
            world = env.level.world
            site = world.scene.sites[world.scene.target]
            return {"camera": [0, world.player.bearing_to(site.x, site.y)], "forward": 1}

        assert [play(env, beeline, seed)[-1]["failure"] for seed in SEEDS[:3]] == ["death"] * 3


def test_asked_to_approach_only_arriving_with_the_target_untouched_wins(env):
    teacher, own = env.make_teacher(), env.level.task.interaction
    for seed in SEEDS[:2]:
        infos = play(env, teacher.act, seed, verb="approach")
        assert infos[-1]["success"] and not any(info["events"] for info in infos)
    if own is not Interaction.APPROACH:
        last = play(env, lambda obs: teacher.actions([own])[0], SEEDS[0], verb="approach")[-1]
        assert last["failure"] == "wrong_interaction"


def test_the_judge_follows_a_goal_on_a_look_alike_or_a_banner(env):
    obs, info = env.reset(seed=SEEDS[0], options={"viewpoint": "first"})
    banner = info["instances"].max()
    for number, verb in ((2, env.level.task.interaction), (banner, "approach")):
        goal = Goal(obs["pov"], info["instances"] == number, verb)
        assert play(env, env.make_teacher().act, SEEDS[0], goal=goal)[-1]["success"]
        scene = env.level.world.scene
        assert env.level.judge.site is not scene.sites[scene.target]
