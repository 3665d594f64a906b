"""What is kept of SAM 2's answers, and how it is scored."""

import gymnasium as gym
import numpy as np
import pytest

from benchmarks.experiments.relabelling import episode_ious
from envwrappers import Interaction
from envwrappers.demos.step_events import CENTRE, InteractionEvent
from policies.relabelling import RelabelSettings
from policies.relabelling.candidates import Answer, aimed_object, best_answer, changes_between
from policies.relabelling.clips import read_footage, write_clip
from policies.relabelling.sightings import Sighting, expected_pieces, nearest_piece
from policies.relabelling.spans import Span
from tests.envwrappers.demos.harness import record_noise


def columns(*spans):
    mask = np.zeros((20, 200), np.uint8)
    for left, right in spans:
        mask[5:15, left:right] = 1
    return mask


def test_a_look_alike_and_a_speck_are_dropped_and_a_cut_object_stays_whole():
    cut, look_alike, speck = [(40, 50), (53, 60)], (120, 170), (70, 71)
    marked = columns(*cut, look_alike, speck)
    np.testing.assert_array_equal(nearest_piece(marked, columns((65, 75))), columns(*cut))
    np.testing.assert_array_equal(nearest_piece(marked, columns((110, 120))), columns(look_alike))
    assert not nearest_piece(columns(), columns((65, 75))).any()


def block(left, top, right, bottom, shape=(128, 128)):
    mask = np.zeros(shape, np.uint8)
    mask[top:bottom, left:right] = 1
    return mask


def answer(*corners):
    return Answer(10.0 * block(*corners) - 5, 0.95)


def test_the_ground_loses_to_an_object_beside_the_aim_unless_a_place_is_wanted():
    ground, rail, elsewhere = answer(0, 40, 128, 128), answer(50, 65, 80, 75), answer(0, 0, 50, 50)
    answers = [answer(0, 0, 0, 0), ground, elsewhere, rail]
    assert best_answer(answers, CENTRE, False, None) is rail
    assert best_answer(answers, CENTRE, True, None) is ground


def test_what_vanished_is_chosen_over_a_larger_answer_although_the_view_moved():
    ore, with_ledge = answer(50, 50, 80, 80), answer(50, 50, 80, 115)
    after = np.full((128, 128, 3), 200, np.uint8)
    after[80:115, 50:80] = 120, 80, 40
    before = after * (1 - block(50, 50, 80, 80))[..., None]
    changes = changes_between(before, np.roll(after, 3, axis=1))
    assert changes[52:74, 52:78].all() and not changes[86:].any()
    assert best_answer([ore, with_ledge], CENTRE, False, None) is with_ledge
    assert best_answer([ore, with_ledge], CENTRE, False, changes) is ore


def test_a_far_speck_does_not_widen_the_next_box():
    boxes = []

    def ask(box, point):
        boxes.append(box)
        return [Answer(10.0 * (block(54, 54, 74, 74) | block(0, 0, 2, 2)) - 5, 0.9)]

    aimed_object(ask, CENTRE, False, None)
    np.testing.assert_allclose(128 * boxes[1], [[53, 53], [75, 75]])


def test_a_sighting_follows_dooms_target_as_the_camera_turns():
    options = {"task": "interact_chest", "resolution": (256, 144), "target_mask": True}
    with gym.make("CrossView-Doom-v0", **options) as env:
        expected = Sighting.of(env.reset(seed=0)[1]["target_mask"])
        turn = np.array([3.0, np.copysign(9, expected.direction[1])])
        masks = [env.step({"camera": turn})[-1]["target_mask"] for _ in range(3)]
    seen = Sighting.of(masks[-1])
    assert expected.after(3 * turn, 3).degrees_to(seen) == pytest.approx(0, abs=2)
    assert not expected.after(-3 * turn, 3).could_be(seen)


def test_a_hidden_objects_mask_passes_to_no_look_alike_beside_it_or_in_front():
    def blocks(*corners):
        return sum(block(*each, shape=(180, 320)) for each in corners)

    expected = Sighting.of(blocks((145, 75, 175, 105))).after(np.zeros(2), 3)
    halves, beside = [(145, 75, 154, 105), (166, 75, 175, 105)], (200, 75, 230, 105)
    in_front = 110, 40, 210, 140
    kept = expected_pieces(blocks(*halves, beside), expected)
    np.testing.assert_array_equal(kept, blocks(*halves))
    assert not expected_pieces(blocks(beside), expected).any()
    assert not expected_pieces(blocks(in_front), expected).any()
    assert expected_pieces(blocks(beside), expected.after(np.array([0, -24]), 3)).any()


def test_each_mask_is_scored_against_its_own_frame(tmp_path):
    demo, live = record_noise(tmp_path / "play", [{}] * 5)
    exact = [info["target_mask"] for _, _, info in live]
    span = Span(2, 4, InteractionEvent(Interaction.MINE, None), CENTRE)
    (footage,) = read_footage(demo, [span], print)
    masks = {0: 0 * exact[2], 1: np.ones_like(exact[3]), 2: exact[4]}
    clip = write_clip(tmp_path / "clips", demo, footage, masks, RelabelSettings(), True)
    assert episode_ious(demo, [clip]) == [0, exact[3].mean(), 1]
