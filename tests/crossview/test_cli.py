import os
import subprocess
import sys

import pytest

from crossview.cli import COMMANDS, main
from envwrappers import engines
from envwrappers.bridge.interpreters import remembered_pythons
from envwrappers.mapping import CONTROLS
from envwrappers.runtime.commands import resumable_work
from tests.conftest import ROOT


def test_the_doctor_lists_every_engine_and_the_commands_that_install_it(capsys):
    main(["doctor"])
    said = capsys.readouterr().out
    assert all(entry.id in said for entry in engines().values())
    for name in ("minerl", "minestudio", "minedojo"):
        requirements = ROOT / f"envwrappers/{name}/requirements.txt"
        assert requirements.exists() and str(requirements) in said
        assert f"crossview use {name}" in said


def test_the_doctor_fails_for_a_named_engine_that_is_not_ready(capsys):
    with pytest.raises(SystemExit) as ended:
        main(["doctor", "MineRL", "--python", "/no/such/python"])
    assert ended.value.code == 1
    assert "MISSING  interpreter: /no/such/python" in capsys.readouterr().out


def test_the_probe_compares_a_turn_with_the_pose(capsys):
    main(["doctor", "doom", "--probe"])
    assert (
        "ok       probe: asked for 30.0 degrees, and the pose turned 30.0"
        in capsys.readouterr().out
    )


def test_the_probe_sends_input_to_a_desktop_window_only_when_it_is_named(capsys, monkeypatch):
    monkeypatch.setattr(engines()["desktop"].load(), "diagnose", lambda python: [])
    with pytest.raises(SystemExit):
        main(["doctor", "desktop", "--probe"])
    assert "Add --window" in capsys.readouterr().out


def test_use_remembers_checks_and_forgets(engines_python, capsys):
    main(["use", "minedojo", str(engines_python)])
    with pytest.raises(SystemExit, match="No such file"):
        main(["use", "minedojo", "/no/such/python"])
    main(["doctor"])
    assert f"minedojo installed in {engines_python}" in capsys.readouterr().out
    main(["use", "minedojo"])
    assert remembered_pythons() == {}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("doctor quake", "choose from desktop"),
        ("use doom python", "needs no other"),
        ("train rocket2 --rounds 0", "settings: rounds must"),
        ("train dqn", "invalid choice: 'dqn'"),
        ("train ppo --map E1M1 --task mine_coal", "give a scenario too"),
        ("train rocket2 --scenario=basic --task use", "no door or switch"),
    ],
)
def test_bad_words_end_with_a_message(words, cause, capsys):
    with pytest.raises(SystemExit) as ended:
        main(words.split())
    assert cause in f"{ended.value} {capsys.readouterr().err}"


def command_lines(commands):
    for name, command in commands.items():
        is_group = not isinstance(command.target, str)
        yield from ([name, *rest] for rest in (command_lines(command.target) if is_group else [[]]))


@pytest.mark.parametrize("words", list(command_lines(COMMANDS)), ids=" ".join)
def test_every_command_has_help_under_its_own_name(words, capsys):
    with pytest.raises(SystemExit) as ended:
        main([*words, "--help"])
    assert ended.value.code == 0
    assert f"usage: crossview {' '.join(words)} " in capsys.readouterr().out


def test_help_and_the_environments_load_no_torch():
    command = [sys.executable, "-X", "importtime", "-m", "crossview", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert all(name in done.stdout for name in COMMANDS)
    assert "envwrappers" in imported and "torch" not in imported


def test_the_printed_mappings_have_every_key(capsys):
    main(["mappings", "--markdown"])
    printed = capsys.readouterr().out
    for section in printed.split("\n## ")[1:]:
        assert all(f"`{control}`" in section for control in CONTROLS)


def test_an_outside_package_adds_an_engine_and_a_policy_by_entry_point(tmp_path):
    record = tmp_path / "toy_game-1.0.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: toy-game\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text(
        "[crossview.engines]\nToy-v0 = tests.envwrappers.bridge.toy:ToyEnv\n"
        "Toy-v1 = tests.envwrappers.bridge.toy:ToyEnv\nnot an id! = nowhere:Nothing\n"
        "[crossview.policies]\nspinner = spinner:Spinner\n"
    )
    (tmp_path / "spinner.py").write_text(
        "import policies\n"
        "class Spinner(policies.RandomPolicy):\n"
        "    load = classmethod(lambda cls, source: cls())\n"
        "    def act_rows(self, observations, prev_actions): return [{'camera': [0, 9]}]\n"
    )
    program = (
        "import gymnasium as gym, policies, crossview.cli\n"
        "env = gym.make('Toy-v1')\n"
        "print(env.step(policies.load('spinner').act(env.reset()[0]))[-1]['pose']['yaw'])\n"
        "crossview.cli.main(['doctor', 'toy', '--probe'])"
    )
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(tmp_path), str(ROOT)])}
    said = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert said.startswith("9.0") and "the pose turned 30.0" in said


def test_warnings_and_errors_are_plain_lines_that_cannot_command_the_terminal():
    program = (
        "import warnings\n"
        "from envwrappers.runtime.commands import reporting_errors\n"
        "with reporting_errors():\n"
        "    warnings.warn('a\\x1b[2J.mp4 is skipped.')\n"
        "    raise ValueError('b\\x07.mp4 is damaged:\\n\\tat its end')\n"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stderr.splitlines() == [
        r"Warning: a\x1b[2J.mp4 is skipped.",
        r"Error: b\x07.mp4 is damaged:",
        "        at its end",
    ]


def test_a_full_disks_error_is_escaped_too():
    with pytest.raises(SystemExit) as end, resumable_work("Try again."):
        raise OSError("b\x07.mp4: No space left on device")
    assert end.value.code.splitlines() == [
        r"Error: b\x07.mp4: No space left on device",
        "The disk is full, so make room. Try again.",
    ]
