import gymnasium as gym
import pytest

from envwrappers.rollout import Observer, Rollout, play


class Counting(gym.Env):
    """Observes the sum of its seed and its actions, and ends as it is told to at step 3."""

    def __init__(self, last_info=None, truncates=False):
        self.last_info, self.truncates = last_info or {}, truncates

    def reset(self, *, seed=None, options=None):
        self.total, self.steps = seed, 0
        return self.total, {"options": options}

    def step(self, action):
        self.total, self.steps = self.total + action, self.steps + 1
        ends = self.steps == 3
        info = self.last_info if ends else {}
        return self.total, 0.5, ends and not self.truncates, ends and self.truncates, info


class Doubler:
    def reset(self, seed=None):
        self.seed = seed

    def act(self, obs):
        return obs


class Log(Observer):
    def __init__(self):
        self.lines = []

    def on_reset(self, rollout):
        self.lines.append(rollout.obs)

    def on_step(self, rollout, step):
        self.lines.append((step.seen, step.action, step.obs, rollout.done))


def test_observers_see_the_reset_and_every_step():
    agent, log = Doubler(), Log()
    rollout = play(Counting(), agent, 5, {"decoy": True}, observers=[log])
    assert log.lines == [5, (5, 5, 10, False), (10, 10, 20, False), (20, 20, 40, True)]
    assert (agent.seed, rollout.steps, rollout.total_reward) == (5, 3, 1.5)
    assert rollout.reset_info == {"options": {"decoy": True}}


def test_a_caller_may_step_by_itself_or_stop_early():
    log = Log()
    rollout = Rollout(Counting(), 1, observers=[log], max_steps=2)
    assert rollout.step(7).obs == 8 and not rollout.done
    assert [step.obs for step in rollout.run(lambda obs: 1)] == [9]
    assert rollout.done and not rollout.terminated and len(log.lines) == 3


@pytest.mark.parametrize(
    ("last_info", "truncates", "verdict"),
    [
        ({"success": True, "failure": "ignored"}, False, (True, None)),
        ({"is_success": 0}, True, (False, "timeout")),
        ({"success": False}, False, (False, "ended")),
        ({"success": False, "failure": "wrong_target"}, False, (False, "wrong_target")),
        ({"success": None, "failure": "death"}, False, (None, "death")),
        ({}, True, (None, None)),
    ],
)
def test_the_last_info_gives_the_verdict(last_info, truncates, verdict):
    rollout = play(Counting(last_info, truncates), Doubler(), 1)
    assert (rollout.success, rollout.failure) == verdict
