"""Follows each guide as a reader would: every block of code on the page is saved or run."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import huggingface_hub
import pytest

from crossview import cli
from envwrappers import registry
from envwrappers.demos import read_actions
from policies.prompting import Segmenter
from tests.conftest import ROOT
from tests.envwrappers.demos.harness import write_segment
from tests.envwrappers.minerl import harness as minerl
from tests.envwrappers.minerl.malmo import serving
from tests.envwrappers.minestudio import harness as minestudio
from tests.policies.prompting.harness import MarksAsMask

_BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.DOTALL | re.MULTILINE)


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """Return a function that follows a guide in an empty folder, which is also the home folder."""
    real_home = dict(os.environ)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def pip(arguments):
        assert arguments[0] == "install"
        site = tmp_path / "site"
        install = ["sh", ROOT / "scripts/install-packages.sh", sys.executable, "--target", site]
        subprocess.run([*install, *arguments[1:]], check=True, env=real_home)
        monkeypatch.syspath_prepend(site)
        monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
        # What the next `import envwrappers` would do.
        registry.engines.cache_clear()
        for engine in registry.engines().values():
            if engine.id not in gym.registry:
                gym.register(engine.id, engine.adapter)

    def follow(name):
        variables = {}
        page = (ROOT / "docs/guides" / name).read_text()
        for language, file, code in _BLOCK.findall(page):
            if file:
                Path(file).parent.mkdir(exist_ok=True)
                Path(file).write_text(code)
            elif language == "python":
                exec(code, variables)
            else:
                for line in code.replace("\\\n", "").splitlines():
                    program, *arguments = map(os.path.expanduser, shlex.split(line))
                    {"crossview": cli.main, "pip": pip}[program](arguments)
        return variables

    ids = set(gym.registry)
    yield follow
    registry.engines.cache_clear()
    for added in set(gym.registry) - ids:
        del gym.registry[added]


@pytest.fixture
def game():
    """A loopback Minecraft whose player dies after turning a few times."""

    def die_after_turning(game):
        turns = [step for step in game.steps if re.search("[1-9]", str(step["camera"]))]
        if len(turns) >= 5:
            game.health, game.done = 0.0, True

    with serving() as server:
        server.on_step = die_after_turning
        yield server


def test_every_guide_is_followed():
    followed = re.findall(r'follow\("(.+?)"\)', Path(__file__).read_text())
    assert {page.name for page in ROOT.glob("docs/guides/*")} <= set(followed)


def test_own_game(follow, capsys):
    follow("own-game.md")
    printed = capsys.readouterr().out
    assert "MOVE_FORWARD" in printed and "timeout after 40 steps" in printed
    assert Path("maze.mp4").exists()


def test_own_policy(follow):
    follow("own-policy.md")
    results = json.loads(Path("runs/gentle/results.json").read_text())
    assert results["settings"]["policy"] == "gentle"
    assert [score["judged"] for score in results["scores"]["navigate_ocean"].values()] == [2] * 4


def test_the_released_rocket2_in_minecraft(
    follow, game, golden, engines_python, monkeypatch, capsys
):
    folder = Path.home() / "crossview-minestudio"
    minestudio.maker(folder, engines_python, game)
    monkeypatch.setenv("MINESTUDIO_DIR", str(folder / "game"))
    monkeypatch.setattr(Segmenter, "load", MarksAsMask)
    hub = {"phython96/ROCKET-2-1x-22w": golden / "rocket2_prev9"}
    monkeypatch.setattr(
        huggingface_hub, "hf_hub_download", lambda name, file, **_: hub[name] / file
    )

    variables = follow("rocket2-in-minecraft.md")
    assert variables["obs"]["goal_mask"].sum() == 50 * 50
    printed = capsys.readouterr().out
    assert "the sheep on the right\ndeath\n" in printed and "Seed 1000000: death" in printed
    assert Path("hunt.mp4").exists() and Path("hunt.goal.png").exists()


def test_sbc_on_basalt(follow, game, golden, engines_python):
    minerl.patched_python(Path.home() / "crossview-minerl", engines_python, game)
    for suffix in ("weights", "model"):
        shutil.copy(golden / f"vpt_openai/tiny.{suffix}", f"foundation-model-1x.{suffix}")
    lines = (golden.parent / "samples/buildhouse.jsonl").read_bytes().splitlines()[:400]
    actions = read_actions(write_segment(Path("basalt/find_cave/player-1-20220720-1"), lines))

    with pytest.warns(UserWarning, match="VPT 1x"):  # The tiny network is narrower.
        steps = follow("sbc-on-basalt.md")["steps"]
    assert {step["demo"] for step in steps} == {"player-1-20220720-1"}
    last_yaw_degrees = float(game.game.steps[-1]["camera"].split()[1])
    copied_degrees = actions[steps[-1]["frame"]]["camera"][1]
    assert last_yaw_degrees == max(-20, min(20, int(copied_degrees))) != 0  # The authors' rule.
