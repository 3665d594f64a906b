"""The survival tasks in the real engine, and their valleys as geometry."""

import dataclasses
import functools
import itertools
import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from envwrappers import FIRST_EVALUATION_SEED, IMITATION5, Interaction
from envwrappers.doom import DoomEnv
from envwrappers.doom.survival import level
from envwrappers.doom.survival.catalogue import SURVIVAL_TASKS
from envwrappers.doom.survival.layout import generate_valley
from envwrappers.doom.survival.teacher import SurvivalTeacher
from envwrappers.doom.survival.terrain import HALF_WIDTH_UNITS, Terrain
from envwrappers.doom.tasks.scene import Rect

SEEDS = range(FIRST_EVALUATION_SEED, FIRST_EVALUATION_SEED + 3)
SMALL = (128, 72)
FIGHTS = ("combat_spider", "combat_zombie", "combat_beast")
WINNING_EVENTS = {
    "combat_spider": ("killed", "Spider"),
    "combat_zombie": ("killed", "Zombie"),
    "combat_beast": ("killed", "Beast"),
    "hunt_animal": ("killed", ("Sheep", "Cow")),
    "harvest_log": ("collected", "Log"),
    "harvest_seed": ("collected", "Seeds"),
}
any_seed = st.integers(0, 2**40)


@dataclasses.dataclass
class Moment:
    """A frame, its ``info``, and the action taken from it."""

    pov: np.ndarray
    info: dict
    action: dict | None = None


@pytest.fixture(scope="module")
def env_of():
    envs = {task: DoomEnv(task, resolution=SMALL) for task in SURVIVAL_TASKS}
    yield envs.__getitem__
    for env in envs.values():
        env.close()


def play(env, act, seed, steps=None):
    """Return an episode's moments. ``act`` is given the latest ``info``."""
    obs, info = env.reset(seed=seed)
    moments = [Moment(obs["pov"], info)]
    for _ in itertools.islice(itertools.count(), steps):
        moments[-1].action = act(info)
        obs, reward, terminated, truncated, info = env.step(moments[-1].action)
        moments.append(Moment(obs["pov"], info))
        assert reward == info["success"] and truncated == (info["failure"] == "timeout")
        assert not (obs["goal_view"].any() or obs["goal_mask"].any())
        assert obs["interaction"] == Interaction.NONE
        if terminated or truncated:
            break
    return moments


def teach(env, seed, steps=None, task=None):
    teacher = SurvivalTeacher(env.level, task) if task else env.make_teacher()
    return play(env, lambda info: teacher.act(), seed, steps)


def events(moments):
    return [(each["event"], each["object"]) for x in moments for each in x.info["events"]]


def place(info):
    return info["pose"]["x"], info["pose"]["y"]


def is_past_the_cliffs(point):
    return max(map(abs, point)) > HALF_WIDTH_UNITS


def bearing(info, point):
    """Return how far right of the engine's pose a point lies, in degrees."""
    east, north = np.subtract(point, place(info))
    return (180 - math.degrees(math.atan2(north, east)) - info["pose"]["yaw"]) % 360 - 180


def a_hill_hides(terrain, origin, point):
    """Walk the line, which owes nothing to the terrain's own ray casting."""
    way = np.linspace(origin, point, 3000)
    return any(((way >= h[:2]) & (way <= h[2:])).all(axis=1).any() for h in terrain.hills)


def steps_alike(ones, others, part):
    """Count the first moments in which two episodes agree in ``part``."""
    same = map(np.array_equal, map(part, ones), map(part, others))
    return sum(1 for _ in itertools.takewhile(bool, same))


def action_values(moment):
    return np.hstack(list((moment.action or {"none": 0}).values()))


def test_the_catalogue_is_the_five_tasks_and_two_for_pre_training():
    assert tuple(SURVIVAL_TASKS) == (*IMITATION5, "combat_beast", "hunt_animal")


@pytest.mark.parametrize("task", WINNING_EVENTS)
def test_the_teacher_wins_at_the_first_kill_or_pickup_of_its_quarry(env_of, task):
    event, name = WINNING_EVENTS[task]
    for seed in SEEDS[: 3 if task in IMITATION5 else 2]:
        moments = teach(env_of(task), seed)
        wins = [any(e == event and o.endswith(name) for e, o in events([x])) for x in moments]
        assert wins == [x.info["success"] for x in moments] and wins[-1], seed


@pytest.mark.parametrize("task", SURVIVAL_TASKS)
def test_standing_still_loses_and_is_fatal_in_a_fight(env_of, task):
    moments = play(env_of(task), lambda info: {}, SEEDS[0])
    assert moments[-1].info["failure"] == ("death" if task in FIGHTS else "timeout")
    assert events(moments) == []
    if task not in FIGHTS:
        assert len(moments) - 1 == (1000 if task == "find_cave" else 400)


def test_there_is_no_goal_target_or_decoy(env_of):
    env = env_of("harvest_log")
    obs, info = env.reset(seed=0)
    assert not (obs["goal_view"].any() or obs["goal_mask"].any() or "target_mask" in info)
    assert obs["interaction"] == Interaction.NONE
    with pytest.raises(ValueError, match="Only interaction tasks have a target"):
        DoomEnv("harvest_log", target_mask=True)
    with pytest.raises(ValueError, match="Unknown reset options"):
        env.reset(seed=0, options={"decoy": True})
    with pytest.raises(ValueError, match="no decoy"):
        env.make_teacher(decoy=True)


@pytest.mark.parametrize("task", ["combat_spider", "harvest_seed"])  # Both roll the engine's dice.
def test_a_seed_repeats_its_episode_in_another_engine(env_of, task):
    other = teach(env_of(task), SEEDS[1], steps=20)
    first = teach(env_of(task), SEEDS[0])
    with DoomEnv(task, resolution=SMALL) as fresh:
        again = teach(fresh, SEEDS[0])
    np.testing.assert_array_equal([x.pov for x in again], [x.pov for x in first])
    assert [x.info for x in again] == [x.info for x in first]
    assert not np.array_equal(other[0].pov, first[0].pov)


def stays_in_cave(moments):
    """Return the length in frames of each visit, by the engine's pose."""
    inside = [is_past_the_cliffs(place(x.info)) for x in moments]
    assert inside == [x.info["in_cave"] for x in moments]
    return [len(list(visit)) for is_inside, visit in itertools.groupby(inside) if is_inside]


def test_the_teacher_finds_the_cave_and_wins_after_five_seconds_inside(env_of):
    for seed in SEEDS:
        moments = teach(env_of("find_cave"), seed)
        assert moments[-1].info["success"], seed
        assert stays_in_cave(moments)[-1] == 101  # A hundred steps of 50 ms lie between these.


def test_leaving_the_cave_starts_the_five_seconds_again(env_of):
    env = env_of("find_cave")
    teacher, inside = env.make_teacher(), []

    def step_out_once(info):
        inside.append(info["in_cave"])
        if sum(inside) < 50 or not all(inside[inside.index(True) :]):
            return teacher.act()
        outside = env.level.valley.terrain.cave_point(0, -60)
        return {"camera": [0, bearing(info, outside)], "forward": 1}

    moments = play(env, step_out_once, SEEDS[0])
    first, second = stays_in_cave(moments)
    assert 50 < first <= 100 and second == 101 and moments[-1].info["success"]


@pytest.mark.parametrize(
    ("task", "other"), list(itertools.permutations(["harvest_log", "harvest_seed"]))
)
def test_the_harvests_share_a_scene_and_the_others_teacher_does_not_win(env_of, task, other):
    at_home = teach(env_of(other), SEEDS[0])
    astray = teach(env_of(task), SEEDS[0], task=other)
    assert steps_alike(at_home, astray, lambda x: x.pov) == len(at_home)
    assert WINNING_EVENTS[other] in events(astray)
    assert astray[-1].info["failure"] == "timeout"


@pytest.mark.parametrize(
    ("task", "quarry"),
    [("harvest_log", "Tree"), ("harvest_seed", "TallGrass"), ("combat_zombie", "Zombie")],
)
def test_the_teacher_acts_the_same_without_its_quarry_until_a_frame_shows_it(
    env_of, monkeypatch, task, quarry
):
    def without_quarry(task, seed):
        valley = generate_valley(task, seed)
        things = tuple(thing for thing in valley.things if thing.kind.name != quarry)
        return dataclasses.replace(valley, things=things)

    seeds, blind_steps = range(6), 0
    with_it = [teach(env_of(task), seed, steps=30) for seed in seeds]
    monkeypatch.setattr(level, "generate_valley", without_quarry)
    for seed, ones in zip(seeds, with_it, strict=True):
        others = teach(env_of(task), seed, steps=30)
        unseen = steps_alike(ones, others, lambda x: x.pov)
        assert unseen <= steps_alike(ones, others, action_values) < 30
        blind_steps += unseen
    assert blind_steps >= 5  # Otherwise the quarry showed at once, and nothing was compared.


def test_the_teacher_walks_the_same_way_until_either_cave_is_in_view(env_of, monkeypatch):
    def with_cave_opposite(task, seed):
        valley = generate_valley(task, seed)
        moved = dataclasses.replace(valley.terrain, cave_side=(valley.terrain.cave_side + 2) % 4)
        return dataclasses.replace(valley, terrain=moved)

    env, blind_steps = env_of("find_cave"), 0
    for seed in SEEDS:
        episodes, terrains = [], []
        for generate in (generate_valley, with_cave_opposite):
            monkeypatch.setattr(level, "generate_valley", generate)
            episodes.append(teach(env, seed, steps=120))
            terrains.append(env.level.valley.terrain)
        unseen = steps_alike(*episodes, action_values)
        if unseen < 120:
            info = episodes[0][unseen].info
            assert any(
                abs(bearing(info, point)) < 53 and not a_hill_hides(terrain, place(info), point)
                for terrain in terrains
                for point in np.linspace(*terrain.mouth, 20)
            )
        blind_steps += unseen
    assert 30 <= blind_steps < 120 * len(SEEDS)


def test_the_teacher_is_told_only_of_objects_on_the_screen_and_before_any_hill(env_of):
    env, sightings = env_of("harvest_log"), 0
    for seed in range(4):
        _, info = env.reset(seed=seed)
        valley = env.level.valley
        for _ in range(18):
            *_, info = env.step({"camera": [0, 20]})
            for seen in env.level.view.objects:
                if seen.name == "Tree":
                    spots = [(x.x, x.y) for x in valley.things if x.kind.name == "Tree"]
                    spot = min(spots, key=lambda x: abs(bearing(info, x) - seen.bearing))
                    assert seen.distance == pytest.approx(math.dist(spot, place(info)), abs=1)
                    assert env.object_mask("Tree").any()
                    assert not a_hill_hides(valley.terrain, place(info), spot)
                    sightings += 1
    assert sightings > 20


@given(any_seed)
def test_a_valley_starts_in_a_clearing_with_both_plants_in_sight_and_the_cave_hidden(seed):
    valley = generate_valley(SURVIVAL_TASKS["find_cave"], seed)
    start, terrain = valley.start[:2], valley.terrain
    hides = functools.partial(a_hill_hides, terrain, start)
    counts = Counter(thing.kind.name for thing in valley.things)
    assert counts == {"Tree": 5, "TallGrass": 15, "Sheep": 1, "Cow": 1}
    for thing in valley.things:
        body = Rect.around(thing.x, thing.y, thing.kind.radius)
        assert math.dist(start, (thing.x, thing.y)) > 200  # An attack reaches 128.
        assert not is_past_the_cliffs(body) and all(body.gap_to(x) > 0 for x in terrain.hills)
    near = [x for x in valley.things if math.dist(start, (x.x, x.y)) < 535]
    assert {x.kind.name for x in near if not hides((x.x, x.y))} >= {"Tree", "TallGrass"}
    assert all(hides(point) for point in np.linspace(*terrain.mouth, 9)[1:-1])


@given(any_seed)
def test_the_player_can_walk_from_the_start_to_the_cave(seed):
    valley = generate_valley(SURVIVAL_TASKS["find_cave"], seed)
    cell_units, body_units = 8, 16
    along = np.arange(body_units - HALF_WIDTH_UNITS, HALF_WIDTH_UNITS - body_units, cell_units)
    free = np.ones((len(along), len(along)), bool)
    solids = [Rect.around(x.x, x.y, x.kind.radius) for x in valley.things if x.kind.solid]
    for box in np.array([*valley.terrain.hills, *solids]):
        low, high = box[:2] - body_units, box[2:] + body_units
        free[np.ix_(*((along >= low[axis]) & (along <= high[axis]) for axis in (0, 1)))] = False
    regions, _ = ndimage.label(free)
    start, mouth = (
        regions[tuple(np.searchsorted(along, point))]
        for point in (valley.start[:2], valley.terrain.cave_point(0, -2 * body_units))
    )
    assert start == mouth != 0


@given(st.sampled_from(list(SURVIVAL_TASKS)), any_seed)
def test_every_task_has_the_same_valley_and_a_fight_adds_one_enemy_in_sight(task, seed):
    peaceful = generate_valley(SURVIVAL_TASKS["find_cave"], seed)
    valley = generate_valley(SURVIVAL_TASKS[task], seed)
    if task in FIGHTS:
        *things, enemy = valley.things
        assert enemy.kind.name.endswith(WINNING_EVENTS[task][1])
        assert 199 <= math.dist(valley.start[:2], (enemy.x, enemy.y)) <= 7 * 48 + 1
        assert not a_hill_hides(valley.terrain, valley.start[:2], (enemy.x, enemy.y))
        valley = dataclasses.replace(valley, things=tuple(things))
    assert valley == peaceful


def test_seeds_spread_the_cave_round_the_player_and_bring_every_beast():
    valleys = [generate_valley(SURVIVAL_TASKS["combat_beast"], seed) for seed in range(100)]
    quarters = Counter(x.start.bearing_to(*x.terrain.cave_point(0, 0)) // 90 % 4 for x in valleys)
    sides = Counter(x.terrain.cave_side for x in valleys)
    assert all(len(counts) == 4 and min(counts.values()) > 10 for counts in (quarters, sides))
    assert len({x.things[-1].kind.name for x in valleys}) == 10


def test_hand_worked_lines_of_sight():
    terrain = Terrain((Rect(100, -50, 200, 50),), cave_side=1, cave_offset=0, textures=())
    # The hill, the north cliff, the back of the cave in the west, and the south cliff aslant.
    expected = [100, 672, 672 + 288, 672 / math.sin(math.radians(60))]
    np.testing.assert_allclose(terrain.free_distances((0, 0), [0, 90, 180, -60]), expected)
    assert terrain.in_sight((0, 0), (99, 0)) and not terrain.in_sight((0, 0), (300, 0))
    assert (terrain.depth_in_cave(-700, 0), terrain.depth_in_cave(0, 0)) == (28, -672)
