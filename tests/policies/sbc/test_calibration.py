"""What any calibration must achieve, whatever its constants."""

import numpy as np
import pytest

from policies.sbc.calibration import calibrate
from tests.policies.sbc.harness import follow, table_of

STEPS = 60


def walks(count, seed=0):
    """Return plays that go round one circle at about one pace, and the actions on the way."""
    rng = np.random.default_rng(seed)
    angles = np.linspace(0, 5, STEPS) + rng.normal(0, 0.02, (count, STEPS)).cumsum(1)
    latents = np.stack([np.cos(angles), np.sin(angles)], -1) + rng.normal(0, 0.02, (count, 1, 2))
    actions = [{"forward": angle % 2 < 1, "camera": (0, angle)} for angle in angles.flat]
    return latents.round(2).astype(np.float16), actions


@pytest.mark.parametrize("scale", [1 / 16, 256])
def test_an_agent_behaves_the_same_at_any_scale_of_latents(scale):
    (latents, actions), ((seen,), _) = walks(6), walks(1, seed=1)
    seen = np.concatenate([seen[:20], seen[40:], seen[::-1]])
    choices = []
    for each in (1, scale):
        table = table_of(*latents * each, actions=actions)
        trace = follow(table, seen * each, thresholds=calibrate(table))
        choices.append([(step.row, step.trigger) for step in trace])
    assert choices[0] == choices[1]


def test_the_distances_tell_a_usual_play_from_a_lost_one():
    (latents, actions), ((seen,), _) = walks(6), walks(1, seed=1)
    table = table_of(*latents, actions=actions)
    thresholds = calibrate(table)
    assert calibrate(table) == thresholds

    def share_too_far(seen):
        followed = [x for x in follow(table, seen, thresholds=thresholds) if x.followed_distance]
        return np.mean([step.followed_distance >= step.threshold for step in followed])

    assert share_too_far(seen) < 0.5 < share_too_far(np.random.default_rng(0).permutation(seen))


@pytest.mark.parametrize(
    "demos",
    [[[3]], [[3, 4]], [[3], [4]], [[3] * 9], [[1, 2, 3]] * 3, [range(300)], [[0], range(1, 9)]],
    ids=["a frame", "two", "two alone", "still", "copies", "one long", "uneven"],
)
def test_the_poorest_demonstrations_still_give_an_agent(demos):
    table = table_of(*demos)
    trace = follow(table, demos[0], thresholds=calibrate(table))
    assert all(step.distance == 0 for step in trace)
