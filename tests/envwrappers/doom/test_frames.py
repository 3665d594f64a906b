"""Observations belong to the caller, though most frames are handed over without a copy."""

import numpy as np
import pytest

from envwrappers.doom import DoomEnv

UNRESIZED = (256, 144)


@pytest.mark.parametrize(
    "level",
    [{"task": "combat_spider"}, {"task": "combat_zombie"}, {"scenario": "defend_the_line"}],
    ids=str,
)
def test_drawing_on_frames_does_not_change_the_one_repeated_at_death(level):
    with DoomEnv(**level, resolution=UNRESIZED) as env:
        obs, info = env.reset(seed=0)
        while not info["failure"]:
            before = obs["pov"].copy()
            obs["pov"][:] = 0
            obs, *_, info = env.step({})
    assert info["failure"] == "death"
    assert before.any() and np.array_equal(obs["pov"], before)


@pytest.mark.parametrize("resolution", [UNRESIZED, (100, 80)], ids=str)
def test_drawing_on_a_frame_does_not_change_what_is_rendered(resolution):
    with DoomEnv(resolution=resolution, render_mode="rgb_array") as env:
        env.reset(seed=0)
        pov = env.step({})[0]["pov"]
        before = pov.copy()
        pov[:] = 0
        assert before.any() and np.array_equal(env.render(), before)


def test_kept_frames_outlast_later_steps_and_the_engine():
    with DoomEnv(resolution=UNRESIZED) as env:
        env.reset(seed=0)
        frames = (env.step({"camera": [0, 9]})[0]["pov"] for _ in range(20))
        kept, copies = zip(*((frame, frame.copy()) for frame in frames), strict=True)
    assert np.array_equal(kept, copies) and not np.array_equal(kept[0], kept[-1])
