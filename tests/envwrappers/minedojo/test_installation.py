"""Finding the engine, launching it, and wrapping one that the user made."""

import json
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import gymnasium as gym
import psutil
import pytest

from envwrappers import EngineCrashed, EngineUnavailable
from envwrappers.minedojo import MineDojoEnv
from envwrappers.minedojo.installation import PACKAGE, find_build
from tests.conftest import ROOT
from tests.envwrappers.minedojo.harness import write_script


def pins(file):
    return {line for line in file.read_text().splitlines() if line and not line.startswith("#")}


def test_an_absent_engine_is_reported_at_once_with_commands_that_use_the_shipped_pins():
    with pytest.raises(EngineUnavailable) as raised:
        gym.make("CrossView-MineDojo-v0", python=sys.executable)
    *_, install, use = map(shlex.split, str(raised.value).splitlines())
    assert use == ["crossview", "use", "minedojo", install[0]]
    assert install[1:-1] == ["-m", "pip", "install", "--no-deps", "-r"]
    assert all("==" in pin for pin in pins(Path(install[-1])))
    assert "minedojo==0.1" in pins(Path(install[-1]))


def test_the_build_that_cannot_work_is_found_and_its_remedy_applies(python, tmp_path, monkeypatch):
    (unmet,) = (finding for finding in MineDojoEnv.diagnose(python) if not finding.met)
    assert "MixinGradle:dcfaf61" in unmet.detail
    script = tmp_path / "my packages/minedojo/sim/Malmo/Minecraft/build.gradle"
    script.parent.mkdir(parents=True)
    shutil.copy(PACKAGE.folder(str(python)) / "sim/Malmo/Minecraft/build.gradle", script)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "my packages"))
    fix = find_build(sys.executable).fix
    subprocess.run(fix[fix.index("sed -i") :], shell=True, check=True, env={"HOME": "/home/ann"})
    assert find_build(sys.executable).met
    mended = script.read_text()
    assert mended.count("repositories { maven { url 'file:///home/ann/minedojo-maven' }") == 1
    assert "brandonhoughton:" not in mended and "File(projectDir, 'src/main/res" in mended


def test_the_wrong_java_is_reported_at_once(make_env, python):
    assert {x.need: x.met for x in MineDojoEnv.diagnose(python)}["Java 8"]
    write_script(python.with_name("java"), "echo 'openjdk version \"17.0.9\"' >&2")
    with pytest.raises(EngineUnavailable, match=r"(?s)version 17\.0\.9.*openjdk-8-jdk"):
        make_env()


@pytest.mark.parametrize(
    ("variables", "met"),
    [
        ({"DISPLAY": "named"}, True),
        ({"DISPLAY": ""}, False),
        ({"DISPLAY": "named", "MINEDOJO_HEADLESS": "1"}, False),
    ],
)
def test_without_xvfb_a_display_is_needed(tmp_path, monkeypatch, variables, met):
    for name, value in {"PATH": str(tmp_path), "MINEDOJO_HEADLESS": "", **variables}.items():
        monkeypatch.setenv(name, value)
    findings = {finding.need: finding for finding in MineDojoEnv.diagnose(tmp_path / "python")}
    assert findings["display"].met == met
    assert "apt install xvfb" in findings["display"].fix


def test_minedojos_own_launch_goes_headless_and_leaves_nothing_after_a_crash(
    make_env, python, game, monkeypatch
):
    monkeypatch.setenv("GAME_IS_LAUNCHED", "1")
    with make_env() as env:
        env.reset(seed=1)
        pid, folder = python.with_name("launch.txt").read_text().strip().split(" ", 1)
        launched = psutil.Process(int(pid))
        assert Path(folder, "build.gradle").exists()
        game.then(hung_up=True)
        with pytest.raises(EngineCrashed):
            env.step({})
        assert not launched.is_running() or launched.status() == psutil.STATUS_ZOMBIE
        assert not Path(folder).exists()


def test_a_numpy_without_the_unicode_alias_will_do(make_env, monkeypatch):
    monkeypatch.setenv("WITHOUT_UNICODE_ALIAS", "1")
    with make_env() as env:
        assert env.reset(seed=1)[1]["health"] == 20


def test_a_users_own_task_is_wrapped_if_it_takes_keyboard_and_mouse(python, game):
    game.then(items={"dirt": 1})
    game.then(hung_up=True)
    script = Path(__file__).with_name("own_engine.py")
    command = [python, "-P", script, ROOT, sysconfig.get_path("purelib")]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert ran.returncode == 0, ran.stderr
    outcome = json.loads(ran.stdout.splitlines()[-1])
    assert "event_level_control=False" in outcome.pop("refusal")
    assert "closed its connection" in outcome.pop("crash")
    assert outcome.pop("games") == 3, "A crash and a close each lead to a new game."
    assert outcome == {"new_world": True, "shape": [10, 20, 3], "success": True}
    assert [step["hotbar.4"] for step in game.steps] == ["1", "0"]
