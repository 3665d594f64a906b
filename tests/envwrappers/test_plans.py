"""Plans: their rules in a toy game, and whole plans in real Doom."""

import functools
import itertools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from envwrappers import FlatView, Goal, GoalNotFound, Interaction, Plan, RenewGoal, Subgoal
from envwrappers.base import CrossViewEnv, Frame
from envwrappers.current_mask import CurrentMask
from envwrappers.demos import RecordDemos
from envwrappers.doom import DoomEnv
from envwrappers.doom.levels.plans import DrawnPlan
from envwrappers.doom.wad import pack_wad
from envwrappers.errors import NoFittingTarget
from envwrappers.rollout import Rollout, play
from envwrappers.views import marked_number
from tests.envwrappers.bridge.toy import ToyEnv
from tests.envwrappers.doom.test_level_tasks import castle

SEED = 1_000_000
VIEW, LAMPS = np.zeros((2, 3, 3), np.uint8), np.array([[1, 2, 3]] * 2)
OWN_LIMIT = 4


class Lamps(CrossViewEnv):
    """A hotbar key lights its lamp, and the wrong one loses. Jumping kills."""

    mappings = ToyEnv.mappings
    judges_goals = True

    def __init__(self, **options):
        super().__init__(resolution=(3, 2), **options)
        self.step_limit = self.step_limit or OWN_LIMIT

    def retarget(self, number, interaction):
        self.wanted = number
        return interaction is Interaction.USE

    def _begin(self, seed, options):
        self.wanted = 1
        return Frame(VIEW, goal=lamp(1), identify=functools.partial(marked_number, LAMPS))

    def _advance(self, action):
        if action["jump"]:
            return Frame(VIEW, terminated=True, failure="death", game_over=True)
        lit = next((n for n in (1, 2, 3) if action[f"hotbar.{n}"]), None)
        won = lit == self.wanted
        failure = "wrong_target" if lit and not won else None
        return Frame(VIEW, reward=won, terminated=bool(lit), success=won, failure=failure)

    def _stop(self):
        pass


def lamp(number, interaction="use"):
    return Goal(VIEW, number == LAMPS, interaction)


def pressing(env, keys):
    """Play the keys, with 0 for none, until the episode ends."""
    rollout, keys = Rollout(env, seed=0), itertools.chain(keys, itertools.repeat(0))
    names = {0: {}, "jump": {"jump": 1}} | {n: {f"hotbar.{n}": 1} for n in (1, 2, 3)}
    return rollout, list(rollout.run(lambda obs: names[next(keys)]))


def test_any_keys_give_the_outcome_that_the_rules_do():
    rng, seen = np.random.default_rng(0), set()
    for _ in range(300):
        order = rng.integers(1, 4, rng.integers(1, 4)).tolist()
        limit = rng.choice([None, 3, 7])
        keys = rng.choice(4, 20, p=[0.55, 0.15, 0.15, 0.15]).tolist()
        rollout, steps = pressing(Plan(Lamps(step_limit=limit), map(lamp, order)), keys)

        won, waited, failure, shown = 0, 0, None, []
        while won < len(order) and not failure:
            key = keys[len(shown)]
            shown.append(order[won])
            won, waited = (won + 1, 0) if key == order[won] else (won, waited + 1)
            if key and waited:
                failure = "wrong_target"
            elif won < len(order) and (len(shown) == limit or (not limit and waited == OWN_LIMIT)):
                failure = "timeout"
        assert [LAMPS[x.seen["goal_mask"] == 1][0] for x in steps] == shown
        assert (rollout.success, rollout.failure) == (not failure, failure)
        assert rollout.total_reward == rollout.info["goals_won"] == won
        assert rollout.truncated == (failure == "timeout") != rollout.terminated
        assert not any(step.info["success"] or step.info["failure"] for step in steps[:-1])
        seen.add(failure)
    assert seen == {None, "timeout", "wrong_target"}


def test_a_goal_with_no_judge_lasts_its_steps_and_earns_no_success():
    env = Plan(Lamps(), [lamp(1, "mine"), lamp(2)], steps_per_goal=6)
    rollout, _ = pressing(env, [1, 3, 0, 0, 0, 0, 2])
    assert [outcome[1:] for outcome in env.outcomes] == [(None, None, 6), (True, None, 1)]
    assert (rollout.success, rollout.total_reward, rollout.terminated) == (None, 1, True)
    assert pressing(Plan(Lamps(), [lamp(1, "none")]), [1])[0].steps == 200
    assert pressing(env, ["jump"])[0].failure == "death"


def test_a_callback_decides_only_what_the_judge_cannot():
    asked = []

    def done(obs, info):
        asked.append(info["goal_index"])
        return len(asked) == 2

    env = Plan(Lamps(), [lamp(2), lamp(1, "mine"), lamp(3)], done=done, steps_per_goal=3)
    assert pressing(env, [0, 2, 0, 0, 3])[0].success and asked == [1, 1]
    assert pressing(env, [2])[0].failure == "timeout"


def test_a_game_with_its_own_aim_keeps_its_reward_and_its_end():
    game = Lamps(step_limit=50)
    game.judges_goals = False
    rollout, _ = pressing(Plan(game, [lamp(2), lamp(3)], steps_per_goal=2), [0, 0, 1])
    assert (rollout.steps, rollout.total_reward, rollout.success) == (3, 1, None)
    assert rollout.obs["goal_mask"][0].tolist() == [0, 0, 1]


def test_a_late_goal_is_sought_every_second_with_no_goal_shown():
    game, searched_at = Lamps(), []

    def find(obs):
        searched_at.append(game.steps)
        if len(searched_at) != 3:
            raise GoalNotFound("Too dark.")
        return lamp(3)

    env = Plan(game, [lamp(1), find])
    rollout, steps = pressing(env, [1] * 41 + [3])  # The goal before can be won only once.
    assert searched_at == [1, 21, 41] and rollout.success and rollout.total_reward == 2
    assert steps[5].info["goal_problem"] == "Too dark." and not steps[5].obs["goal_mask"].any()
    rollout, _ = pressing(env, [1])
    assert (rollout.failure, rollout.steps) == ("goal_not_found", 201)
    with pytest.raises(gym.error.ResetNeeded):
        env.step({})


class Stubborn:
    def next_goal(self, obs, outcomes):
        return None if outcomes and outcomes[-1].success else Subgoal(lamp(2), "the second")


def test_a_planner_hears_of_a_lost_goal_and_cannot_go_on_for_ever():
    env = Plan(Lamps(), Stubborn(), keep_going=True, max_goals=3)
    assert pressing(env, [2])[0].success
    rollout, _ = pressing(env, [1, 2])
    assert [(x.name, x.success) for x in env.outcomes] == [("the second", x) for x in (False, True)]
    assert (rollout.success, rollout.failure) == (False, "wrong_target")
    assert pressing(env, [1] * 9)[0].failure == "too_many_goals" and len(env.outcomes) == 3


def test_the_game_is_as_before_once_it_is_reset_without_the_plan():
    game = Lamps()
    assert pressing(Plan(game, [lamp(1), lamp(2)]), [1, 2])[0].success
    assert [pressing(game, keys)[0].steps for keys in ([1], [])] == [1, OWN_LIMIT]


@pytest.mark.filterwarnings("ignore:.*(unwrapped|render|spec|Box action)")
def test_it_keeps_the_gymnasium_contract_and_is_recorded_whole(tmp_path):
    check_env(Plan(Lamps(), [lamp(2), lamp(3)]), skip_render_check=True)
    with RecordDemos(Plan(Lamps(), [lamp(2), lamp(3)]), tmp_path) as env:
        pressing(env, [0, 2, 3])
    assert env.last_demo.metadata["steps"] == 3 and env.last_demo.metadata["success"]
    with pytest.raises(ValueError, match=r"RecordDemos\(Plan"):
        Plan(RecordDemos(Lamps(), tmp_path), [lamp(1)])


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Plan(Lamps(), []), "at least one goal"),
        (lambda: Plan(Lamps(), lamp(1)), "a list of goals"),
        (lambda: Plan(Lamps(), ["the door"]), "GoalPrompter"),
        (lambda: Plan(Lamps(), itertools.repeat(lamp(1))), "max_goals"),
        (lambda: Plan(Lamps(), [lamp(1)], steps_per_goal=0), "steps_per_goal"),
        (lambda: Plan(FlatView(Lamps()), [lamp(1)]), "common observations"),
        (lambda: Plan(RenewGoal(Lamps(), print), [lamp(1)]), "both set goals"),
        (lambda: Plan(Lamps(), [lambda obs: None]).reset(), "returned NoneType"),
        (lambda: Plan(Lamps(), [lamp(1)]).reset(options={"goal": lamp(2)}), "in its list"),
        (lambda: DrawnPlan(Lamps()), "Doom level"),
    ],
)
def test_a_mistake_is_named(make, words):
    with pytest.raises(ValueError, match=words):
        make()


def test_a_plan_goes_to_and_fro_between_two_look_alikes():
    with gym.make("CrossView-Doom-v0", task="hunt_fence", resolution=(256, 144)) as doom:
        obs, _ = doom.reset(seed=SEED)
        objects = doom.unwrapped.goal_object_map()
        turns = [(2, "approach"), (1, "approach"), (2, "hunt"), (1, "hunt")]
        env = Plan(doom, [Goal(obs["goal_view"], objects == n, verb) for n, verb in turns])
        rollout, teacher = Rollout(env, SEED), doom.unwrapped.make_teacher()
        events = [x for step in rollout.run(teacher.act) for x in step.info["events"]]
    assert rollout.success and rollout.total_reward == 4
    assert np.hypot(events[0]["x"] - events[-1]["x"], events[0]["y"] - events[-1]["y"]) > 100


@pytest.fixture(scope="module")
def level(tmp_path_factory):
    file = tmp_path_factory.mktemp("plans") / "castle.wad"
    file.write_bytes(pack_wad(castle()))
    with DoomEnv("any", scenario=file, target_mask=True) as env:
        yield env


def test_the_teacher_acts_on_each_drawn_target_in_order(level):
    env = CurrentMask(DrawnPlan(level))
    for seed in range(SEED, SEED + 3):
        rollout, done = Rollout(env, seed), []
        for step in rollout.run(level.make_teacher().act):
            if step.reward:
                done.append(step.info["events"][-1])
                # Already the next target's, which ROCKET-1 is about to be shown.
                np.testing.assert_array_equal(step.obs["goal_mask"], level.level.target_mask())
        assert rollout.success and len({(x["x"], x["y"]) for x in done}) == 3
        verbs, names = zip(*map(str.split, rollout.reset_info["plan"]), strict=True)
        assert [x["object"] for x in done] == [*names]
        assert [x["event"] == "arrived" for x in done] == [x == "approach" for x in verbs]


def test_a_decoy_changes_every_mask_and_nothing_else(level):
    env, plans = DrawnPlan(level), []
    for decoy in (False, True):
        env.reset(seed=SEED, options={"decoy": decoy})
        plans.append(level.level.plan)
    for (target, goal), (same, decoyed) in zip(*plans, strict=True):
        assert (target.x, target.y, goal.interaction) == (same.x, same.y, decoyed.interaction)
        assert not (goal.mask & decoyed.mask).any()


def test_a_level_with_too_few_targets_says_so():
    env = DrawnPlan(DoomEnv("hunt", scenario="basic"), 2)
    with env, pytest.raises(NoFittingTarget, match="2 targets in a row"):
        env.reset(seed=0)


def test_a_barrels_blast_is_not_held_against_the_next_goal():
    with DrawnPlan(DoomEnv("any", scenario="freedoom1", map="E4M4")) as env:
        rollout = play(env, env.unwrapped.make_teacher(), 31)
    assert rollout.reset_info["plan"][0] == "hunt ExplosiveBarrel" and rollout.success
