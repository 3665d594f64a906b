"""The teachers of five stock scenarios, in real ViZDoom and by its own returns."""

import gymnasium as gym
import pytest

from envwrappers.doom.configs import find_config
from envwrappers.doom.scenario_teachers import scenario_teacher
from envwrappers.rollout import play
from policies import RandomPolicy


def make(scenario):
    options = {"scenario": scenario, "controls": "scenario", "resolution": (64, 36)}
    return gym.make("CrossView-Doom-v0", **options)


@pytest.mark.parametrize(
    ("scenario", "steps", "least_return"),
    [
        ("defend_the_center", 300, 6),
        ("health_gathering", 400, 690),  # Alive at the end, which takes medikits.
        ("my_way_home", 400, 0.9),
        ("deadly_corridor", 250, 2200),
        ("take_cover", 400, 690),
    ],
)
def test_a_teacher_earns_what_random_play_does_not(scenario, steps, least_return):
    with make(scenario) as env:
        agents = scenario_teacher(env.unwrapped.level), RandomPolicy()
        taught, by_chance = (play(env, agent, 0, max_steps=steps) for agent in agents)
    assert taught.total_reward >= least_return > by_chance.total_reward


def test_a_scenario_is_known_by_its_map_and_not_by_its_name(tmp_path):
    for name, stock in (("mine", "take_cover"), ("take_cover", "basic")):
        wad = find_config(stock).with_suffix(".wad")
        (tmp_path / f"{name}.wad").write_bytes(wad.read_bytes())
    with make(tmp_path / "mine.wad") as env:
        with pytest.raises(gym.error.ResetNeeded):
            scenario_teacher(env.unwrapped.level).act()
        with pytest.raises(ValueError, match="no decoy"):
            scenario_teacher(env.unwrapped.level, decoy=True)
    with make(tmp_path / "take_cover.wad") as env, pytest.raises(ValueError, match="no scripted"):
        scenario_teacher(env.unwrapped.level)
