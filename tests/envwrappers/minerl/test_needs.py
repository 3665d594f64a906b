"""An incomplete install is named at once, with the commands that mend it."""

import shlex
import sys
from pathlib import Path

import gymnasium as gym
import pytest

from envwrappers import EngineUnavailable
from envwrappers.minerl import MineRLEnv
from envwrappers.minestudio import MineStudioEnv
from tests.envwrappers.minerl.harness import PATCHES, maker, write_script


@pytest.mark.parametrize(
    ("adapter", "name"), [(MineRLEnv, "minerl"), (MineStudioEnv, "minestudio")]
)
def test_an_absent_engine_gives_commands_that_use_its_pinned_file(adapter, name):
    with pytest.raises(EngineUnavailable) as raised:
        adapter(python=sys.executable)
    *_, install, use = map(shlex.split, str(raised.value).splitlines())
    assert use[:3] == ["crossview", "use", name]
    requirements = Path(install[-1])
    assert requirements.parts[-2:] == (name, "requirements.txt")
    lines = [line for line in requirements.read_text().splitlines() if line and line[0] != "#"]
    assert lines[0].startswith(name)
    assert all("==" in line or "minerl@" in line for line in lines)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "findcave"}, "choose from FindCave"),
        ({"task": 3}, "Unknown task 3"),
        ({"task": "FindCave", "engine": object()}, "only one of task and engine"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        gym.make("CrossView-MineRL-v0", **options)


def test_the_java_beside_the_python_is_the_one_checked(tmp_path, engines_python, server):
    make_env = maker(tmp_path, engines_python, server)
    write_script(tmp_path / "bin/java", "echo 'openjdk version \"17.0.2\"' >&2")
    with pytest.raises(EngineUnavailable, match=r"Java 8: .*/bin/java, version 17\.0\.2"):
        make_env()


def test_a_missing_display_is_named_before_java_starts(tmp_path, engines_python, server):
    env = maker(tmp_path, engines_python, server, DISPLAY="")()
    with env, pytest.raises(EngineUnavailable, match="xvfb-run"):
        env.reset()


def test_the_diagnosis_points_out_the_release_from_pypi(tmp_path, engines_python, server):
    record = tmp_path / "minerl-0.4.4.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Name: minerl\nVersion: 0.4.4\n")
    make_env = maker(tmp_path, engines_python, server, PYTHONPATH=f"{PATCHES}:{tmp_path}")
    found = {each.need: each for each in MineRLEnv.diagnose(make_env.keywords["python"])}
    assert [*found] == ["interpreter", "package", "version", "Java 8", "display"]
    assert found["version"].detail.startswith("0.4.4: Minecraft 1.11.2")
    assert found["Java 8"].met
