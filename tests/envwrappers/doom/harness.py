import contextlib
import functools

import gymnasium as gym


@contextlib.contextmanager
def running(tmp_path, engines_python):
    yield functools.partial(gym.make, "CrossView-Doom-v0")
