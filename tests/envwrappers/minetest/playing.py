"""Ways to drive a game that does not wait."""

import time

import gymnasium as gym

from tests.envwrappers.desktop.harness import PATIENCE_S

# The tests are of what happens, however slowly a busy machine lets it happen.
ROOMY_STEP_LIMIT = 3000


def make(task, **options):
    return gym.make("CrossView-Minetest-v0", task=task, step_limit=ROOMY_STEP_LIMIT, **options)


def step_until(env, action, condition):
    """Repeat an action, or a function of the last ``info``, until ``info`` meets a condition."""
    give_up = time.monotonic() + PATIENCE_S
    info = env.step({} if callable(action) else action)[4]
    while not condition(info):
        assert time.monotonic() < give_up, f"The state never came: {info}"
        info = env.step(action(info) if callable(action) else action)[4]
    return info


def resting_pose(env):
    """Do nothing until the pose has stayed the same for some frames."""
    poses = []
    step_until(env, {}, lambda info: poses.append(info["pose"]) or poses[-4:] == poses[-1:] * 4)
    return poses[-1]


def teach(env, seed, decoy=False, **options):
    """Return every (obs, info) of the scripted teacher's episode, and its last reward."""
    teacher = env.unwrapped.make_teacher(decoy)
    steps = [env.reset(seed=seed, options={"decoy": decoy, **options})]
    teacher.reset(seed)
    while True:
        obs, reward, terminated, truncated, info = env.step(teacher.act(steps[-1][0]))
        steps.append((obs, info))
        assert not truncated
        if terminated:
            return steps, reward
