"""Goal renewal in real Doom, with the engine's masks in place of a pointer."""

import functools

import gymnasium as gym
import numpy as np
import pytest

from envwrappers import FlatView, Goal, GoalNotFound, Interaction, RenewGoal
from envwrappers.base import CrossViewEnv, Frame
from envwrappers.current_mask import CurrentMask
from envwrappers.views import marked_number
from tests.envwrappers.bridge.toy import ToyEnv

SEED = 1_000_000


@pytest.fixture(scope="module")
def doom():
    options = {"resolution": (128, 72), "target_mask": True, "step_limit": 12}
    with gym.make("CrossView-Doom-v0", task="interact_chest", viewpoint="first", **options) as env:
        yield env


def the_target(obs, info):
    if not info["target_mask"].any():
        raise GoalNotFound("Out of view.")
    return Goal(obs["pov"], info["target_mask"], info["interaction"])


def play(env, yaw_degrees, **options):
    frames = [env.reset(seed=SEED, options=options)]
    return frames + [env.step({"camera": [0, yaw_degrees]})[::4] for _ in range(12)]


@pytest.mark.parametrize(("every", "searches"), [(4, [0, 4, 8]), (5, [0, 5, 10]), (None, [0])])
def test_the_goal_is_the_frame_and_mask_of_the_latest_search(doom, every, searches):
    env = RenewGoal(doom, the_target, every)
    for _ in range(2):  # The count starts again with each episode.
        frames = play(env, 0.7)
        assert [step for step, (_, info) in enumerate(frames) if "goal_found" in info] == searches
    for step, (obs, _) in enumerate(frames):
        searched, its_info = frames[max(each for each in searches if each <= step)]
        np.testing.assert_array_equal(obs["goal_view"], searched["pov"])
        np.testing.assert_array_equal(obs["goal_mask"], its_info["target_mask"])
        assert obs["interaction"] == Interaction.USE and obs in env.observation_space


def test_a_miss_keeps_the_last_goal_and_says_why(doom):
    frames = play(RenewGoal(doom, the_target, 9), 20)
    obs, info = frames[9]
    assert (info["goal_found"], info["goal_problem"]) == (False, "Out of view.")
    np.testing.assert_array_equal(obs["goal_view"], frames[0][0]["pov"])


def test_the_tasks_own_goal_never_shows(doom):
    def nothing(obs, info):
        raise GoalNotFound

    for obs, _ in play(RenewGoal(doom, nothing, 4), 0):
        assert not (obs["goal_view"].any() or obs["goal_mask"].any() or obs["interaction"])


def test_a_goal_given_at_the_reset_stands_until_the_first_renewal(doom):
    mine = Goal(np.full((2, 2, 3), 7, np.uint8), np.eye(2), "mine")
    frames = play(RenewGoal(doom, the_target, 3), 0, goal=mine)
    assert [(obs["goal_view"] == 7).all() for obs, _ in frames[:4]] == [True, True, True, False]


def test_mistakes_are_named(doom):
    for every in (0, 2.5, True):
        with pytest.raises(ValueError, match="1 or more whole steps"):
            RenewGoal(doom, the_target, every)
    with pytest.raises(ValueError, match="inside any wrapper"):
        RenewGoal(FlatView(doom), the_target)


class Lamps(CrossViewEnv):
    """A lamp in each half of the picture. ``attack`` puts out lamp 1, and ``use`` lamp 2."""

    mappings = ToyEnv.mappings
    judges_goals = True
    VIEW, LAMPS = np.zeros((2, 2, 3), np.uint8), np.array([[1, 2], [1, 2]])

    def retarget(self, number, interaction):
        self.wanted = number
        return interaction is Interaction.USE

    def _begin(self, seed, options):
        self.wanted = 1
        identify = functools.partial(marked_number, self.LAMPS)
        return Frame(self.VIEW, goal=Goal(self.VIEW, self.LAMPS == 1, "use"), identify=identify)

    def _advance(self, action):
        success = bool(action["attack" if self.wanted == 1 else "use"])
        return Frame(self.VIEW, reward=success, terminated=True, success=success)

    def _stop(self):
        pass


@pytest.mark.parametrize(
    ("own_goal", "interaction", "follows", "outcomes"),
    [
        (False, "use", True, [True, False]),  # A prompter's mistake earns nothing.
        (True, "use", True, [False, True]),
        (False, "hunt", True, [None, None]),
        (True, None, True, [None, None]),  # Nothing was found, so no goal is in force.
        (True, "use", False, [None, None]),
    ],
)
def test_the_outcome_is_never_another_goals(own_goal, interaction, follows, outcomes):
    def the_second_lamp(obs, info):
        if interaction is None:
            raise GoalNotFound
        return Goal(obs["pov"], Lamps.LAMPS == 2, interaction)

    env = RenewGoal(Lamps(resolution=(2, 2)), the_second_lamp, own_goal=own_goal)
    env.unwrapped.judges_goals = follows
    for button, success in zip(("attack", "use"), outcomes, strict=True):
        assert env.reset()[1]["success"] is (None if success is None else False)
        _, reward, _, _, info = env.step({button: 1})
        assert (info["success"], reward) == (success, bool(success))


def test_the_engines_mask_is_refused_for_a_goal_that_it_does_not_know():
    env = CurrentMask(Lamps(resolution=(2, 2)))
    env.unwrapped._begin = lambda *_: Frame(Lamps.VIEW, {"target_mask": Lamps.LAMPS == 1})
    env.unwrapped._advance = env.unwrapped._begin
    env.reset()
    env.unwrapped.set_goal(Goal(Lamps.VIEW + 99, Lamps.LAMPS == 2, "use"))
    with pytest.raises(ValueError, match="its mask is of another object"):
        env.step({})
