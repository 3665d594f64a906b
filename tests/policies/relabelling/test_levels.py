"""``crossview record`` and ``relabel`` in a real Freedoom map, with a stand-in for SAM 2."""

import os

import cv2
import numpy as np
import pytest

from crossview.cli import main
from envwrappers.demos import find_demos
from envwrappers.demos.step_events import read_step_events
from policies.relabelling import RelabelSettings, run
from policies.relabelling.candidates import Answer, standing_object
from policies.relabelling.spans import find_spans
from tests.policies.relabelling.harness import BrightnessTracker

LEVEL = ["--task", "any", "--env-options", "scenario=freedoom2", "map=MAP01", "target_mask=true"]


@pytest.fixture(scope="module")
def play(tmp_path_factory):
    folder = tmp_path_factory.mktemp("level") / os.fsdecode(b"d\xe9mos")
    main(["record", *LEVEL, "--resolution", "160", "90", "--episodes", "6", "--out", str(folder)])
    return folder


def test_each_prompt_lies_on_the_engines_own_mask_of_the_target(play):
    interactions, off_the_crosshair = set(), 0
    for demo in find_demos(play, pytest.fail):
        assert demo.name.startswith("freedoom2-MAP01-any-")
        notes = list(demo.annotations())
        for span in find_spans(read_step_events(demo, pytest.fail), RelabelSettings()):
            assert span.event.interaction is notes[0].goal.interaction
            interactions.add(span.event.interaction)
            if span.aim:
                mask = notes[span.aim.step].info["target_mask"]
                column, row = np.multiply(span.aim.point, (160, 90)).astype(int)
                assert cv2.dilate(mask, np.ones((3, 3), np.uint8))[row, column]
                off_the_crosshair += not notes[span.last_step].info["target_mask"][45, 80]
    assert len(interactions) > 1 and off_the_crosshair


def test_each_clip_has_its_own_episodes_interaction(play, tmp_path, monkeypatch):
    monkeypatch.setattr(run, "Tracker", BrightnessTracker)
    main(["relabel", str(play), "--out", str(tmp_path)])
    asked = {x.name: next(x.annotations()).goal.interaction for x in find_demos(play)}
    clips = find_demos(tmp_path, pytest.fail)
    assert len(clips) >= 4
    for clip in clips:
        origin, notes = clip.metadata["relabelled"], list(clip.annotations())
        assert notes[0].goal.interaction is asked[origin["source"]]
        assert clip.metadata["engine_options"]["map"] == "MAP01"
        # Tracking goes on from an early prompt to the event.
        assert any("target_mask" in note.info for note in notes[-4:])


def test_the_floor_that_fills_a_box_is_not_taken_for_the_item_in_it():
    def square(half_side):
        logits = np.full((40, 40), -1.0)
        logits[20 - half_side : 20 + half_side, 20 - half_side : 20 + half_side] = 1
        return Answer(logits, 0.9)

    def ask(box, point):
        return [square(4)] if box is None else [square(round(20 * (box[1, 0] - box[0, 0])))]

    small, fitting, large = ((0.5 - x, 0.5 - x, 0.5 + x, 0.5 + x) for x in (0.075, 0.1, 0.3))
    assert (standing_object(ask, (0.5, 0.5), [small, fitting, large]).logits > 0).sum() == 64
    assert standing_object(ask, (0.5, 0.5), [large]) is None
