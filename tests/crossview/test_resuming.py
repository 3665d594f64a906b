"""record, relabel and index, killed midway and on a full disk."""

import time
from unittest import mock

import numpy as np
import pytest

from crossview.cli import main
from envwrappers.demos import find_demos
from policies import Rocket1Policy, SBCPolicy
from policies.relabelling import run
from policies.sbc import store
from tests.faults import kill_midway
from tests.policies.relabelling.harness import BrightnessTracker

GAME = ["--task", "place_door", "--resolution", "64", "36"]
RECORD = ["record", *GAME, "--episodes", "3", "--out"]
FULL = "(?s)disk is full.*again to resume"


@pytest.fixture(scope="module")
def play(tmp_path_factory):
    folder = tmp_path_factory.mktemp("play")
    command(*RECORD, folder)
    return folder


def command(*arguments):
    with mock.patch.object(run, "Tracker", BrightnessTracker):
        main([str(each) for each in arguments])


def contents(folder):
    """Return what the recordings hold, having checked that nothing else lies about."""
    demos = find_demos(folder, pytest.fail)
    others = {".crossview.lock", ".cut", "contact-sheet.jpg"}
    assert len([x for x in folder.iterdir() if x.name not in others]) == 4 * len(demos)
    return {
        demo.name: [(x.frame.tobytes(), repr(x.action)) for x in demo.steps(pytest.fail)]
        for demo in demos
    }


def test_record_is_killed_with_its_workers(play, tmp_path):
    arguments = ["record", *GAME, "--episodes", 500, "--workers", 2, "--out", tmp_path]
    kill_midway(main, arguments, lambda: any(tmp_path.glob("*.mp4")))
    kept = {file: file.stat().st_mtime_ns for file in tmp_path.glob("*.mp4")}
    command(*RECORD, tmp_path)
    assert contents(tmp_path).items() >= contents(play).items()
    seeds = [demo.metadata["seed"] for demo in find_demos(tmp_path)]
    assert len(seeds) == len(set(seeds))
    assert kept == {file: file.stat().st_mtime_ns for file in kept}


def test_record_on_a_full_disk(play, disk):
    size = sum(file.stat().st_size for file in play.iterdir())
    for room in (0, size // 2):
        with disk.with_room_for(room), pytest.raises(SystemExit, match=FULL):
            command(*RECORD, disk.folder)
    assert contents(disk.folder).items() < contents(play).items()
    command(*RECORD, disk.folder)
    assert contents(disk.folder) == contents(play)


def test_rocket1_gets_its_masks_and_the_recording_keeps_the_tasks_goal(tmp_path, recwarn):
    seen, act = [], Rocket1Policy.act
    with mock.patch.object(
        Rocket1Policy, "act", lambda self, obs, **k: seen.append(obs) or act(self, obs, **k)
    ):
        flags = ["--episodes", 1, "--step-limit", 3, "--policy", "rocket1-nano"]
        command("record", *GAME, *flags, "--out", tmp_path)
    (demo,) = find_demos(tmp_path)
    notes = list(demo.annotations())
    for obs, note in zip(seen, notes[:3], strict=True):
        np.testing.assert_array_equal(obs["goal_view"], obs["pov"])
        np.testing.assert_array_equal(obs["goal_mask"], note.info["target_mask"])
        np.testing.assert_array_equal(note.goal.view, notes[0].goal.view)
    assert not [each for each in recwarn if "ROCKET-1" in str(each.message)]


def stalling_at_its_second_call(function):
    calls = []

    def stalling(*arguments):
        time.sleep(3600 * len(calls))
        calls.append(None)
        return function(*arguments)

    return stalling


def stalling_command(arguments):
    BrightnessTracker.follow = stalling_at_its_second_call(BrightnessTracker.follow)
    store.encode_demo = stalling_at_its_second_call(store.encode_demo)
    command(*arguments)


def test_relabel_is_killed_and_then_fills_the_disk(play, disk, tmp_path):
    arguments = ["relabel", play, "--max-steps", "6", "--out"]
    command(*arguments, tmp_path)
    out = disk.folder
    kill_midway(stalling_command, [*arguments, out], lambda: any(out.glob("*.mp4")))
    for room in (0, 16_384):
        with disk.with_room_for(room), pytest.raises(SystemExit, match=FULL):
            command(*arguments, out)
        assert len(contents(out)) == 1
    command(*arguments, out)
    assert contents(out) == contents(tmp_path) and len(contents(out)) == 3


def test_index_is_killed_and_then_fills_the_disk(play, disk, tmp_path):
    def index_in(folder):
        return ["index", play, "--index", folder / "index", "--out", folder / "policy"]

    command(*index_in(tmp_path))
    wanted, out = SBCPolicy.load(tmp_path / "policy"), disk.folder
    kill_midway(stalling_command, index_in(out), lambda: any(out.rglob("*.safetensors")))
    (first,) = out.rglob("*.safetensors")
    written = first.stat().st_mtime_ns
    # Each attempt gets further: the encoded parts, the joined table, and the saved policy.
    for room in (0, wanted.latents.nbytes // 2, wanted.latents.nbytes * 3 // 2):
        with disk.with_room_for(room), pytest.raises(SystemExit, match=FULL):
            command(*index_in(out))
        assert not list(out.glob("policy/*"))
    command(*index_in(out))
    with disk.with_room_for(wanted.latents.nbytes * 3 // 2), pytest.raises(SystemExit, match=FULL):
        command(*index_in(out))
    np.testing.assert_array_equal(SBCPolicy.load(out / "policy").latents, wanted.latents)
    assert first.stat().st_mtime_ns == written
    assert list(out.rglob(".*")) == [out / "policy/.recordings"]
