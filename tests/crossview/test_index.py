"""``crossview index``, on real ViZDoom."""

import json
import shlex
from pathlib import Path

import pytest

import policies
from crossview.cli import main
from envwrappers.demos import find_demos
from policies.sbc import store
from tests.envwrappers.demos.harness import turning_lines, write_segment


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    write_segment(tmp_path / "turns/a", turning_lines(4))
    write_segment(tmp_path / "turns/b", turning_lines(3))


def test_the_printed_command_plays_a_recorded_scene_as_the_teacher_did(capsys):
    game = ["--task", "harvest_log", "--resolution", "128", "72"]
    main(["record", *game, "--episodes", "2", "--out", "my logs"])
    demos = find_demos("my logs")
    main(["index", "my logs"])
    said = capsys.readouterr().out
    assert f"Indexed {sum(x.metadata['steps'] for x in demos)} frames of 2 demonstrations" in said
    command = shlex.split(said.partition("Play it with: ")[2])
    assert command == ["crossview", "run", "--policy", "runs/sbc-my logs", *game]

    # Each live frame is a recorded one, so this holds for any weights of the encoder.
    shown = demos[1]
    main([*command[1:], "--seed", str(shown.metadata["seed"])])
    assert f"success after {shown.metadata['steps']} steps" in capsys.readouterr().out
    trace = [json.loads(line) for line in Path("runs/play.trace.jsonl").read_text().splitlines()]
    assert [(x["demo"], x["frame"]) for x in trace] == [(shown.name, x["step"]) for x in trace]
    assert trace[0]["trigger"] == "start" and Path("runs/play.mp4").exists()


def test_ctrl_c_says_how_to_resume(capsys, monkeypatch):
    encode_demo, encoded = store.encode_demo, []

    def interrupted_once(demo, *others):
        encoded.append(demo.name)
        if len(encoded) == 2:
            raise KeyboardInterrupt
        return encode_demo(demo, *others)

    monkeypatch.setattr(store, "encode_demo", interrupted_once)
    with pytest.raises(SystemExit, match="130"):
        main(["index", "turns"])
    assert "again to resume" in capsys.readouterr().err and not Path("runs").exists()
    main(["index", "turns"])
    assert encoded == ["a", "b", "b"] and len(policies.load("runs/sbc-turns").latents) == 7


def videos_of(agent):
    return [demo.video.relative_to(Path.cwd()).as_posix() for demo in policies.load(agent).demos]


def test_an_agent_is_updated_from_its_own_folder_and_never_lost_to_another(capsys):
    write_segment(Path("other/turns/a"), turning_lines(6))
    for folder in ("turns", "other/turns"):
        main(["index", folder])
    assert "--policy runs/sbc-turns-2 " in capsys.readouterr().out
    find_demos("turns")[1].delete()
    write_segment(Path("turns/c"), turning_lines(5))
    for arguments in (["turns"], ["other/turns"], ["turns", "--keep", "cut"]):
        main(["index", *arguments])
    assert videos_of("runs/sbc-turns") == ["turns/a.mp4", "turns/c.mp4"]
    assert videos_of("runs/sbc-turns-2") == ["other/turns/a.mp4"]
    assert sorted(x.name for x in Path("runs").iterdir())[2:] == ["sbc-turns-3"]

    main(["index", "other/turns", "--out", "runs/sbc-turns"])
    (earlier,) = Path("runs/sbc-turns/earlier").iterdir()
    assert f"replaces another agent, which is now in {earlier}" in capsys.readouterr().out
    assert videos_of("runs/sbc-turns") == ["other/turns/a.mp4"]
    assert [len(list(demo.steps())) for demo in policies.load(earlier).demos] == [4, 5]


@pytest.mark.parametrize("name", ["teacher", "vpt-nano"])
def test_the_printed_command_names_the_new_agent_and_not_a_namesake(name, capsys):
    main(["index", "turns", "--out", name])
    assert f"--policy ./{name} " in capsys.readouterr().out
    assert videos_of(f"./{name}") == ["turns/a.mp4", "turns/b.mp4"]


def test_the_flags_reach_the_policy():
    flags = ["--authors", "pen", "--limit", "1", "--index", "kept", "--precision", "int8"]
    with pytest.warns(UserWarning, match="belong to VPT 1x"):
        main(["index", "turns", "--out", "agent", *flags])
    with pytest.warns(UserWarning, match="belong to VPT 1x"):
        policy = policies.load("agent")
    assert policy.settings == policies.SBCSettings.authors("pen") and len(policy.demos) == 1
    assert policy.encoder.precision == "int8"
    assert len(list(Path("kept").rglob("*.safetensors"))) == 1 and not Path("cache").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent"], "does not exist"),
        (["turns/a.mp4"], "is a file"),
        (["turns", "--limit", "0"], "limit must be 1 or more"),
        (["turns", "--encoder", "nano"], "pointer network"),
        (["turns", "--encoder", "absent"], "no such file"),
        (["turns", "--out", "turns/a.mp4"], "is a file"),
    ],
)
def test_a_mistake_is_named_before_anything_is_encoded(arguments, cause):
    with pytest.raises(SystemExit, match=f"Error: .*{cause}"):
        main(["index", *arguments])
    assert [path.name for path in Path().iterdir()] == ["turns"]


@pytest.mark.parametrize(
    ("engine", "task", "options", "flags"),
    [
        (None, None, {}, "--env ENGINE --task TASK"),
        ("CrossView-Minetest-v0", "navigate_ocean", {}, "--env minetest --task navigate_ocean"),
        ("CrossView-Doom-v0", "hunt_animal", {}, "--task hunt_animal"),
        ("CrossView-Doom-v0", "basic", {}, "--env-options scenario=basic"),
        (
            "CrossView-Doom-v0",
            "any",
            {"scenario": "freedoom2", "map": "MAP07", "target_mask": True},
            "--task any --env-options scenario=freedoom2 map=MAP07",
        ),
    ],
)
def test_the_printed_command_names_the_recorded_game(engine, task, options, flags, capsys):
    metadata = {"format_version": 1, "engine": engine, "task": task, "engine_options": options}
    Path("turns/a.crossview.json").write_text(json.dumps(metadata))
    main(["index", "turns", "--limit", "1"])
    assert capsys.readouterr().out.endswith(f"--policy runs/sbc-turns {flags}\n")
