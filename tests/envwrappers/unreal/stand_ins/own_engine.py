"""Wraps an engine that the caller made, in one process, and prints what the adapter returned."""

import json
import sys
from unittest import mock

import gym

from envwrappers import EngineCrashed
from envwrappers.unreal import UnrealEnv

with mock.patch("gym.envs.registration.register"):
    from gym_unrealcv.envs import Navigation


def navigation(**settings):
    return Navigation("Navigation/SuburbNeighborhood_Day.json", resolution=(64, 48), **settings)


def play(env, *actions, **reset):
    env.reset(**reset)
    ends = [env.step(action)[2:] for action in actions]
    return [[ended, cut, info["failure"], info.get("score")] for ended, cut, info in ends]


def error_of(call):
    try:
        call()
    except (ValueError, EngineCrashed) as error:
        return f"{type(error).__name__}: {error}"
    return ""


seen = {"discrete": error_of(UnrealEnv(engine=navigation()).reset)}
with UnrealEnv(engine=gym.wrappers.TimeLimit(navigation(action_type="Mixed"), 2)) as env:
    seen["zoo"] = play(env, {"forward": 1}, {}, seed=0)

import gym_rescue  # noqa: E402, F401

made = gym.make("UnrealRescue-Yard", action_type="Mixed", observation_type="Color", reset_type=1)
seen["unposed"] = error_of(UnrealEnv(engine=made.unwrapped).reset)
with UnrealEnv(engine=made.unwrapped, cases=sys.argv[1], step_deadline_s=2) as env:
    seen["other_map"] = error_of(lambda: env.reset(seed=1))
    seen["rescue"] = play(env, {"attack": 1}, {"use": 1}, seed=0)
    seen["frozen"] = error_of(lambda: play(env, {"sneak": 1}, seed=0))
print(json.dumps(seen))
