import functools

import gymnasium as gym
import pytest

from tests.envwrappers.minedojo.game import serving
from tests.envwrappers.minedojo.harness import write_interpreter


@pytest.fixture
def game():
    with serving() as server:
        yield server


@pytest.fixture
def python(tmp_path, engines_python, game):
    return write_interpreter(tmp_path / "bin", engines_python, game)


@pytest.fixture
def make_env(python):
    return functools.partial(gym.make, "CrossView-MineDojo-v0", python=python, resolution=(32, 18))
