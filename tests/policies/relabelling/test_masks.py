"""What is kept of SAM 2's answers, and how it is scored."""

import numpy as np

from benchmarks.relabelling import episode_ious
from envwrappers import Interaction
from envwrappers.demos.happenings import CENTRE, Deed
from policies.relabelling import RelabelSettings
from policies.relabelling.clips import read_footage, write_clip
from policies.relabelling.pieces import nearest_piece
from policies.relabelling.spans import Span
from policies.relabelling.tracker import _is_backdrop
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


def test_only_a_wide_and_hesitant_answer_is_a_backdrop():
    wide, narrow = (2.0 * columns(span) - 1 for span in ((0, 190), (0, 100)))
    assert _is_backdrop(0.5 * wide)
    assert not _is_backdrop(5 * wide) and not _is_backdrop(0.5 * narrow)


def test_each_mask_is_scored_against_its_own_frame(tmp_path):
    demo, live = record_noise(tmp_path / "play", [{}] * 5)
    exact = [info["target_mask"] for _, _, info in live]
    span = Span(2, 4, Deed(Interaction.MINE, None), CENTRE)
    (footage,) = read_footage(demo, [span], print)
    masks = {0: 0 * exact[2], 1: np.ones_like(exact[3]), 2: exact[4]}
    clip = write_clip(tmp_path / "clips", demo, footage, masks, RelabelSettings(), True)
    assert episode_ious(demo, [clip]) == [0, exact[3].mean(), 1]
