"""The adapters wrap an engine that the caller made, which needs the engine's own Python."""

import subprocess
from pathlib import Path

import pytest

from envwrappers.minerl import MineRLEnv
from envwrappers.minestudio import MineStudioEnv
from tests.envwrappers.minestudio.harness import maker

ROOT = Path(__file__).parents[3]
MINERL = """
import gym, minerl
from envwrappers.minerl import MineRLEnv
engine = gym.make("MineRLBasaltFindCave-v0")
env = MineRLEnv(engine=engine)
"""
MINESTUDIO = """
from minestudio.simulator import MinecraftSim
from envwrappers.minestudio import MineStudioEnv
engine = MinecraftSim(action_type="agent", num_empty_frames=1)
env = MineStudioEnv(engine=engine)
"""
PLAY = """
from envwrappers import EngineCrashed
env.reset(seed=5)
try:
    env.step({"jump": 1})
    env.step({})
except EngineCrashed as error:
    print("crashed:", error.cause)
env.reset(seed=6)
env.step({"camera": [1, 2]})
print("action type:", getattr(engine, "action_type", "agent"))
env.close()
"""


@pytest.mark.parametrize("making", [MINERL, MINESTUDIO], ids=["minerl", "minestudio"])
def test_a_callers_engine_plays_and_outlives_its_game(tmp_path, engines_python, server, making):
    def die_after_the_jump(game):
        if [step["jump"] for step in game.steps[-2:]] == ["1", "0"]:
            raise ConnectionError

    server.on_step = die_after_the_jump
    python = maker(tmp_path, engines_python, server).keywords["python"]
    run = subprocess.run(
        [python, "-c", making + PLAY], cwd=ROOT, capture_output=True, text=True, timeout=120
    )
    assert run.returncode == 0, run.stderr
    assert "crashed: ConnectionError: Minecraft closed its connection" in run.stdout
    assert "action type: agent" in run.stdout
    assert [game.seed for game in server.games[-2:]] == [5, 6]
    assert server.game.steps[-1]["camera"] == "1.0 2.0"


@pytest.mark.parametrize("adapter", [MineRLEnv, MineStudioEnv])
def test_something_else_as_the_engine_is_refused(adapter):
    with pytest.raises(ValueError, match="not str"):
        adapter(engine="minecraft").reset()
