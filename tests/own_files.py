"""Users' files for the tests to write, and a stand-in engine that costs nothing to play."""

import sys
from pathlib import Path
from textwrap import dedent

import gymnasium as gym
import pytest

import envwrappers
from envwrappers import registry
from tests.outside_package.corridor import CorridorEnv

TASK = """
import numpy as np
from envwrappers import Goal
from envwrappers.own_task import Task

class Back(Task):
    engine = "hall"
    step_limit = 8

    def __init__(self, paces=2):
        self.paces = paces

    def setup(self, scene):
        self.end = scene.env.place - self.paces - int(scene.rng.integers(2))

    def goal(self, scene):
        return Goal(scene.pov, np.ones((9, 16), bool), "approach")

    def judge(self, scene):
        return "strayed" if scene.env.place > 1 else scene.env.place == self.end

    def teach(self, scene):
        return {"back": 1}
"""

MASKED_TASK = f"""{TASK}
    def target_mask(self, scene):
        return np.eye(9, 16, scene.steps)
"""


def write(name, text):
    Path(name).write_text(dedent(text).lstrip("\n"))
    return name


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working folder, with the engine ``hall`` registered."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(registry, "_registered_engines", {})
    envwrappers.register_engine("Hall-v0", CorridorEnv)
    yield tmp_path
    del gym.registry["Hall-v0"]
    registry.engines.cache_clear()
