"""Whole folders: with the real SAM 2 in Doom, and with a stand-in for the bookkeeping."""

import json
import shutil
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import tyro
from PIL import Image

from benchmarks import relabelling as benchmark
from crossview.commands.relabel import relabel as relabel_command
from envwrappers import Interaction
from envwrappers.demos import find_demos, record_episodes
from envwrappers.demos.step_events import read_step_events
from envwrappers.doom import Teacher
from envwrappers.runtime.files import locked
from envwrappers.runtime.outputs import LOCK_FILE
from policies.relabelling import RelabelSettings, relabel, run
from policies.relabelling.cutting import Cuts, Cutting, until_lost
from policies.relabelling.sightings import Sighting
from policies.relabelling.spans import find_spans
from tests import hub
from tests.envwrappers.demos.harness import frame_number, turning_lines, write_segment
from tests.policies.relabelling.harness import STONE, ColumnTracker, contractor_lines

SETTINGS = RelabelSettings(stride=2)


@pytest.fixture
def play(tmp_path, monkeypatch):
    monkeypatch.setattr(run, "Tracker", ColumnTracker)
    rises = [(5, STONE), (11, "minecraft.kill_entity:minecraft.cow")]
    write_segment(tmp_path / "play" / "10.0" / "mé 1", contractor_lines(12, rises))
    return tmp_path / "play"


def columns(clip):
    masks = (note.info.get("target_mask") for note in clip.annotations())
    return [None if mask is None else mask[0].argmax() for mask in masks]


def test_sam2_follows_dooms_target(tmp_path, capsys):
    hub.require(hub.SAM2)
    settings = RelabelSettings(max_steps=7, sam_size=256)
    benchmark.run(benchmark.Settings(relabelling=settings, task=("place_door",)), tmp_path)
    (folder,) = tmp_path.iterdir()
    (demo,), (clip,) = find_demos(folder / "recordings"), find_demos(folder / "clips")
    exact = [note.info["target_mask"] for note in demo.annotations()][-8:]
    notes = list(clip.annotations())
    pairs = [(notes[frame].info["target_mask"], exact[frame]) for frame in (0, 3, 6)]
    ious = [(found & true).sum() / (found | true).sum() for found, true in pairs]
    assert min(ious) > 0.7
    assert f"| `place_door` | 1 | 3 | {np.mean(ious):.2f} |" in capsys.readouterr().out
    assert notes[0].goal.interaction is Interaction.USE
    np.testing.assert_array_equal(list(clip.frames()), list(demo.frames())[-8:])


@pytest.mark.parametrize(
    ("task", "interaction"), [("hunt_cowonly", "HUNT"), ("navigate_ocean", "APPROACH")]
)
def test_a_doom_episode_is_one_span(tmp_path, task, interaction):
    def make_env():
        return gym.make("CrossView-Doom-v0", task=task, resolution=(64, 36))

    (demo,) = record_episodes(make_env, Teacher, [0], tmp_path)
    (span,) = find_spans(read_step_events(demo, pytest.fail), RelabelSettings())
    assert (span.first_step, span.last_step + 1) == (0, demo.metadata["steps"])
    assert span.event.interaction.name == interaction


def test_the_command_keeps_frames_actions_and_masks_in_step(play, capsys):
    tyro.cli(relabel_command, args=[str(play), "--stride", "2"])
    assert "2, with 2 new (mine 1, hunt 1)" in capsys.readouterr().out
    out = play.with_name("play-clips")
    mining, hunting = find_demos(out, pytest.fail)
    assert columns(mining) == [0, None, 2, None, 4, None]
    assert columns(hunting) == [None, 6, None, 8, None, 10, None]
    assert [frame_number(frame) for frame in hunting.frames()] == list(range(5, 12))
    yaws = [step.action["camera"][1] for step in hunting.steps(pytest.fail)]
    assert yaws == pytest.approx(0.15 * np.arange(5, 11))
    goal = next(hunting.annotations()).goal
    assert (frame_number(goal.view), goal.mask[0].argmax(), goal.interaction) == (10, 10, 1)

    sheet = np.asarray(Image.open(out / "contact-sheet.jpg")).astype(int)
    pinkness = sheet[..., 0] - sheet[..., 1]
    assert sheet.shape[0] == 2 * 164
    assert pinkness[250, 512:768].argmax() // 4 == 10  # The last tile of the second row.


def test_the_tracker_is_told_the_turns_backwards_and_how_the_clip_ended(
    play, tmp_path, monkeypatch
):
    calls = {}

    class Watched(ColumnTracker):
        def find(self, *arguments):
            calls.setdefault("find", arguments)
            return super().find(*arguments)

        def follow(self, *arguments):
            calls["follow"] = arguments
            return super().follow(*arguments)

    monkeypatch.setattr(run, "Tracker", Watched)
    relabel(play, tmp_path / "out", SETTINGS, limit=1)
    frame, _, is_place, afterwards = calls["find"]
    assert (frame_number(frame), is_place, frame_number(afterwards)) == (4, False, 5)
    yaws = np.array(calls["follow"][-1])[..., 1]
    np.testing.assert_allclose(yaws, -0.15 * np.array([[2, 3], [0, 1]]), atol=1e-6)


def test_a_lead_prompts_earlier(play, tmp_path):
    made = relabel(play, tmp_path / "out", replace(SETTINGS, lead_steps=1))
    assert columns(made.clips[0]) == [None, 1, None, 3, None, None]


def test_it_resumes_after_a_limit_an_interruption_and_a_move(play, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    out, settings = tmp_path / "out", replace(SETTINGS, approach_blocks=float("inf"))
    assert relabel(play, out, settings, limit=1).new == 1
    with monkeypatch.context() as patch:
        patch.setattr(ColumnTracker, "follow", interrupt)
        with pytest.raises(KeyboardInterrupt):
            relabel(play, out, settings)
    moved = shutil.move(play, tmp_path / "moved")
    assert relabel(moved, out, settings).new == 1
    monkeypatch.setattr(run, "Tracker", None)
    assert relabel(moved, out, settings).new == 0
    assert len(find_demos(out, pytest.fail)) == 2


def test_damage_is_reported_once_and_the_rest_is_used(play, tmp_path, monkeypatch):
    lines = contractor_lines(12, [(5, STONE), (10, STONE)])
    write_segment(play / "cut", [b"{", *lines[1:]], frames=7)
    find = ColumnTracker.find
    monkeypatch.setattr(
        ColumnTracker, "find", lambda *x: find(*x) * np.uint8(frame_number(x[1]) != 10)
    )
    problems = []
    made = relabel(play, tmp_path / "out", SETTINGS, on_problem=problems.append)
    assert [clip.name for clip in made.clips] == ["cut-step000004", "mé_1-step000004"]
    assert sorted(x.kind for x in problems) == ["bad_line", "no_object", "short_video"]


@pytest.mark.parametrize("suffix", [".mp4", ".jsonl", ".crossview.zip"])
def test_a_damaged_clip_is_named_set_aside_and_cut_again(play, tmp_path, suffix):
    out, problems = tmp_path / "out", []
    first, _ = relabel(play, out, SETTINGS).clips
    file = first.video.with_suffix(suffix)
    file.write_bytes(half := file.read_bytes()[: file.stat().st_size // 2])
    again = relabel(play, out, SETTINGS, on_problem=problems.append)
    assert [(x.file, x.kind) for x in problems] == [(first.video, "bad_clip")]
    assert (again.new, again.clips[0]) == (1, first) and again.clips == find_demos(out)
    assert columns(first) == [0, None, 2, None, 4, None]
    assert next(out.glob(f".damaged/*/{file.name}")).read_bytes() == half


def test_a_deleted_clip_stays_deleted(play, tmp_path):
    out = tmp_path / "out"
    first, second = relabel(play, out, SETTINGS).clips
    first.delete()
    assert relabel(play, out, SETTINGS).clips == [second]
    second.delete()
    with pytest.raises(ValueError, match="has been deleted"):
        relabel(play, out, SETTINGS)


def test_clips_from_before_the_ledger_are_kept_and_not_doubled(play, tmp_path):
    (source,), out = find_demos(play), tmp_path / "out"
    first, second = relabel(play, out, SETTINGS).clips
    shutil.rmtree(out / ".cut")
    for clip in (first, second):
        del clip.metadata["checksums"]
        clip.metadata["relabelled"]["fingerprint"] = source.sampled_fingerprint
        clip.metadata_file.write_text(json.dumps(clip.metadata))
    assert relabel(play, out, SETTINGS).clips == [first, second]
    first.delete()
    assert relabel(play, out, SETTINGS).clips == [second]


def test_lossy_clips_do_not_stand_in_for_exact_ones(play, tmp_path):
    relabel(play, tmp_path / "out", SETTINGS, lossless=False)
    made = relabel(play, tmp_path / "out", SETTINGS, on_problem=lambda _: None)
    assert [clip.metadata["lossless"] for clip in find_demos(tmp_path / "out")] == [True] * made.new
    assert made.new == 2


def test_no_mask_is_kept_once_the_object_is_lost(play, tmp_path, monkeypatch):
    find, problems = ColumnTracker.find, []
    monkeypatch.setattr(
        ColumnTracker, "find", lambda *x: find(*x) * np.uint8(frame_number(x[1]) not in (3, 7))
    )
    monkeypatch.setattr(Sighting, "is_in_view", lambda *_: True)  # The columns lie at the edge.
    settings = replace(SETTINGS, stride=1)
    (clip,) = relabel(play, tmp_path / "out", settings, on_problem=problems.append).clips
    assert columns(clip) == [None, None, None, 8, 9, 10, None]
    assert [x.kind for x in problems] == ["doubtful"] and "step 4" in problems[0].message
    monkeypatch.setattr(run, "Tracker", None)
    assert relabel(play, tmp_path / "out", settings).new == 0


@pytest.mark.parametrize(("degrees", "kept"), [(5, 1), (70, 3)])
def test_an_empty_mask_is_true_only_after_a_turn_away_from_the_object(degrees, kept):
    seen = np.zeros((36, 64), np.uint8)
    seen[16:20, 30:34] = 1
    turns = np.array([[[0, 0]], [[0, degrees]], [[0, 0]], [[0, -degrees]]])
    assert len(list(until_lost(seen, [seen, 0 * seen, 0 * seen, seen], turns))) == kept


def test_a_clip_never_spans_missing_lines(tmp_path, monkeypatch):
    monkeypatch.setattr(run, "Tracker", ColumnTracker)
    lines = contractor_lines(12, [(11, STONE)])
    write_segment(tmp_path / "play" / "a", lines[:3] + lines[5:], frames=13)
    (clip,) = relabel(tmp_path / "play", tmp_path / "out", on_problem=lambda _: None).clips
    shown = [(frame_number(x.frame), round(x.action["camera"][1] / 0.15)) for x in clip.steps()]
    assert shown == [(step, step) for step in range(5, 11)]


def test_a_job_that_lost_its_worker_keeps_the_clips_that_it_had_written(play, tmp_path):
    (demo,), out = find_demos(play), tmp_path / "out"
    spans = find_spans(read_step_events(demo, pytest.fail), SETTINGS)
    work = Cutting(out, SETTINGS, True, ColumnTracker)
    work.do(Cuts(demo, "clip", tuple(spans[:1])))
    for _ in range(2):
        clips, _ = work.redo(Cuts(demo, "clip", tuple(spans)))
        assert clips == find_demos(out) and len(clips) == 2


def test_namesakes_get_names_of_their_own_and_copies_are_cut_once(play, tmp_path):
    shutil.copytree(play / "10.0", play / "copy" / "10.0")
    write_segment(play / "other" / "mé 1", contractor_lines(8, [(5, STONE)]))
    clips = relabel(play, tmp_path / "out", SETTINGS).clips
    assert len(clips) == 3 and all(
        x.metadata["relabelled"]["fingerprint"][:8] in x.name for x in clips
    )


def test_mistakes_are_named_and_change_nothing(play, tmp_path):
    out = tmp_path / "out"
    relabel(play, out, SETTINGS, limit=1)
    with pytest.raises(ValueError, match="stride was 2, not 3"):
        relabel(play, out)
    with locked(out / LOCK_FILE), pytest.raises(ValueError, match="Another"):
        relabel(play, out, SETTINGS)
    with pytest.raises(ValueError, match="outside it"):
        relabel(play, play / "clips")
    write_segment(tmp_path / "basalt" / "cave", turning_lines(9))
    with pytest.raises(ValueError, match="not a relabelled clip"):
        relabel(play, tmp_path / "basalt")
    with pytest.raises(ValueError, match="BASALT's have no stats"):
        relabel(tmp_path / "basalt", tmp_path / "empty")
    assert len(find_demos(out)) == len(find_demos(play)) == 1


def test_another_model_is_refused():
    with pytest.raises(ValueError, match="model_type"):
        run.Tracker("nano", 256, "cpu", "float32")
