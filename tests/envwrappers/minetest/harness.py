"""Minetest runs for real, so there is nothing to wire up."""

import contextlib
import functools

import gymnasium as gym


@contextlib.contextmanager
def running(tmp_path=None, engines_python=None):
    yield functools.partial(gym.make, "CrossView-Minetest-v0")
