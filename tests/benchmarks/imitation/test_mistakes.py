"""Bad flags and folders are refused by name, before anything is recorded or trained."""

import contextlib
import io

import pytest

from benchmarks.core.episode import Episode
from benchmarks.core.journal import Journal
from benchmarks.experiments.imitation.agents import EncoderFacts
from benchmarks.experiments.imitation.jobs import read_timing
from envwrappers.runtime.files import locked
from envwrappers.runtime.outputs import LOCK_FILE
from tests.benchmarks.imitation.harness import compare, write_demos
from tests.policies.tuning.harness import save_tiny_vpt
from tests.policies.vpt import tiny


def refusal(out, flags, *more):
    """Return the message, which tyro prints itself when a flag is at fault."""
    with contextlib.redirect_stderr(io.StringIO()) as printed, pytest.raises(SystemExit) as stopped:
        compare(out, flags, *more)
    assert stopped.value.code and not (out / "demos").exists() and not (out / "agents").exists()
    return f"{stopped.value} {printed.getvalue()}"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--task find_ocean", "doom has no task 'find_ocean'"),
        ("--task harvest_log --task find_cave", "--task is given twice"),
        ("--method", "Give one or more methods"),
        ("--episodes 0", "episodes must be at least 1, not 0"),
        ("--demo-counts 10 0", "demo_counts must be at least 1, not 0"),
        ("--resolution 256 0", "resolution is (width, height)"),
        ("--worlds 3", "--worlds is for minerl, not doom"),
        ("--device abacus", "abacus"),
        ("--encoder ./absent.weights", "absent.weights"),
        ("--task find_cave --cave-classifier ./absent", "absent"),
        ("--env minerl", "--demos FOLDER"),
        ("--env minerl --demos here", "--encoder"),
        ("--env minerl --method random", "--cave-classifier"),
        ("--env minedojo --method random", "--mineclip for find_ocean and dig_hole"),
    ],
)
def test_bad_flags(flags, cause, tmp_path, encoder):
    more = ["--encoder", encoder] if "--cave-classifier" in flags else []
    assert cause in refusal(tmp_path, flags, *more)


@pytest.mark.parametrize(
    ("folder", "tasks", "cause"),
    [
        ("absent", "harvest_log", "absent does not exist"),
        ("empty", "harvest_log", "empty holds no demonstration"),
        ("mine/harvest_log/a.mp4", "harvest_log", "is a file"),
        ("mine", "harvest_log", "has 2 of the 3 demonstrations that are needed"),
        ("mine", "harvest_seed", "has no folder called harvest_seed"),
        ("mine/harvest_log", "harvest_log find_cave", "has no folder called harvest_log"),
    ],
)
def test_bad_folders_of_demonstrations(folder, tasks, cause, tmp_path, encoder):
    write_demos(tmp_path / "mine/harvest_log", "a", "b")
    (tmp_path / "empty").mkdir()
    more = ("--encoder", encoder, "--demos", tmp_path / folder)
    assert cause in refusal(tmp_path / "out", f"--demo-counts 3 --task {tasks}", *more)


def test_a_folder_that_is_a_file_or_in_use(tmp_path):
    (tmp_path / "notes").write_text("mine")
    assert "notes" in refusal(tmp_path / "notes", "--method random")
    with locked(tmp_path / LOCK_FILE):
        assert "Another command is running" in refusal(tmp_path, "--method random")


@pytest.mark.parametrize("read", [lambda file: list(Journal(file, Episode).read()), read_timing])
def test_files_of_a_later_version(read, tmp_path):
    (tmp_path / "kept").write_text('{"format_version": 2}\n')
    with pytest.raises(ValueError, match=r"kept.*format version (is )?2"):
        read(tmp_path / "kept")


def test_an_encoder_that_is_replaced_during_a_run(tmp_path):
    facts = EncoderFacts.of(str(save_tiny_vpt(tmp_path / "vpt")))
    facts.require_unchanged()
    tiny.write_hub(tmp_path / "vpt")
    with pytest.raises(ValueError, match="changed during the run"):
        facts.require_unchanged()


def test_demonstrations_that_would_falsify_a_score(tmp_path, encoder):
    folder = write_demos(tmp_path / "mine", "a", "b")
    flags = ("--demo-counts 2 --task harvest_log", "--encoder", encoder, "--demos", folder)
    (folder / "b.mp4").write_bytes(b"<html>")
    assert "b.mp4: it cannot be decoded" in refusal(tmp_path / "out", *flags)
    (folder / "a.crossview.json").write_text('{"format_version": 1, "seed": 1000001}')
    (folder / "b.crossview.json").write_text('{"format_version": 1, "seed": 3}')
    assert "has 1 of the 2 demonstrations" in refusal(tmp_path / "out", *flags)
    (folder / "a.crossview.json").write_text('{"format_version": 1, "seed": 7}')
    assert "a.mp4 shows seed 7" in refusal(tmp_path / "out", *flags, "--seed", 7)
