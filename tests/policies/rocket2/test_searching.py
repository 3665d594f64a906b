"""Episodes that begin with a full turn, and the labels that wait for the agent to be sure."""

import numpy as np
import pytest
import torch

from envwrappers.actions import noop_action
from envwrappers.codec import encode_action
from envwrappers.doom.practice import practice_world
from envwrappers.goals import Interaction
from policies.rocket2.fusion import Glimpse
from policies.rocket2.network import ACTION_VECTOR_SIZE, action_vector
from policies.rocket2.policy import save_network
from policies.rocket2.training.general.batches import Glimpsed, draw_episodes
from policies.rocket2.training.general.collection import Play, Player
from policies.rocket2.training.general.searching import patient_labels, turning_action
from policies.rocket2.training.general.store import Scene
from policies.rocket2.training.start import MASK_BACKBONE, starting_network
from tests import hub

WALK, TURN = noop_action() | {"forward": 1}, turning_action()
ROW = [
    ("teacher", np.int16, (len(Interaction), 2)),
    ("visible", bool, 1),
    ("places", np.float32, (1, 6)),
    ("previous_action", np.float32, ACTION_VECTOR_SIZE),
]


@pytest.fixture(scope="module")
def network():
    hub.require(MASK_BACKBONE)
    return starting_network(None, "small", 0)


def rows_after(actions):
    """The teacher would walk at every step, and can only approach."""
    rows = np.zeros(len(actions) + 1, ROW)
    rows["teacher"] = -1
    rows["teacher"][:, Interaction.APPROACH] = encode_action(WALK)
    rows["visible"] = True
    rows["previous_action"][1:] = [action_vector(each) for each in actions]
    return rows


def steps_that_go(actions, peaks):
    logits = np.full(len(actions) + 1, -5.0)
    logits[list(peaks)] = list(peaks.values())
    labels = patient_labels(rows_after(actions), logits, first_logit=1, turning_logit=3)
    assert (labels[:, Interaction.HUNT] == -1).all()
    goes = (labels[:, Interaction.APPROACH] == encode_action(WALK)).all(-1)
    assert (labels[~goes, Interaction.APPROACH] == encode_action(TURN)).all()
    return np.flatnonzero(goes).tolist()


def test_a_doubtful_peak_is_gone_for_at_the_first_step_and_passed_while_turning():
    assert steps_that_go([TURN] * 30, {0: 1.5, 10: 2.9, 20: 3.1}) == [*range(5), *range(20, 25)]
    assert steps_that_go([TURN] * 30, {0: 0.9}) == []


def test_once_it_has_seen_all_round_only_the_best_peak_is_gone_for():
    peaks = {5: 0.5, 20: 2.0, 41: 0.5, 56: 1.5}
    assert steps_that_go([TURN] * 70, peaks) == [*range(56, 61)]
    # What was ahead at the first step comes back into view before the circle closes.
    assert steps_that_go([TURN] * 40, {0: 0.5, 32: 0.2}) == [*range(32, 37)]


def test_setting_off_for_what_is_not_the_target_is_neither_taught_nor_corrected():
    rows = rows_after([TURN] * 11)
    rows["visible"], rows["teacher"][:, Interaction.APPROACH] = False, encode_action(TURN)
    scene = Scene(rows, 0, Interaction.APPROACH, True, -1, "rooms")
    episode = Glimpsed(scene, torch.zeros(12, 1), rows, 4.0 * (np.arange(12) == 3))
    batch = draw_episodes([episode], 1, np.random.default_rng(0), go_logits=(1, 3))
    assert batch.real.all() and batch.acts[0].tolist() == [True] * 3 + [False] * 5 + [True] * 4


def test_an_agent_that_is_on_its_way_keeps_the_teachers_labels():
    assert steps_that_go([WALK] * 3 + [TURN] * 8, {}) == [*range(1, 12)]


def episode_with_circle():
    rows = rows_after([TURN] * 36 + [WALK] * 3)
    scene = Scene(rows, 0, Interaction.APPROACH, True, -1, "rooms")
    return Glimpsed(scene, torch.arange(40.0)[:, None], rows, np.zeros(40))


def test_a_circle_stands_for_a_turn_of_any_length_that_ends_at_the_start():
    episode, lengths = episode_with_circle(), set()
    for seed in range(60):
        batch = draw_episodes([episode], 1, np.random.default_rng(seed))
        steps, previous = batch.codes[0, :, 0].numpy(), batch.previous_actions[0].numpy()
        assert steps[-4:].tolist() == [36, 37, 38, 39]
        assert (np.diff(10 * steps[:-3]) % 360 == 10).all()  # Each frame's heading in degrees.
        assert not previous[0].any() and (previous[1:-3] == action_vector(TURN)).all()
        lengths.add(len(steps) - 4)
    assert 0 in lengths and max(lengths) > 36
    assert (episode.rows["previous_action"][1:37] == action_vector(TURN)).all()


def test_batches_wait_only_where_that_is_asked_for():
    def first_label(**options):
        batch = draw_episodes([episode_with_circle()], 1, np.random.default_rng(0), **options)
        return tuple(batch.labels.actions[0, 0].tolist())

    assert first_label() == first_label(go_logits=(-1, 3)) == encode_action(WALK)
    assert first_label(go_logits=(1, 3)) == encode_action(TURN)


def test_a_peaks_logit_is_its_odds_against_no_target(network):
    heat_map, logits = network.vision.heat_map, torch.full((1, 1, 240), -30.0)
    logits[..., [0, 239]] = torch.tensor([2.5, 1.0])
    votes = torch.linspace(0, 1, 240)[:, None].expand(1, 1, 240, 6)
    peaks = heat_map._peaks(logits, votes, torch.zeros(1, 1, 240, 16))
    code = torch.cat([torch.zeros(1, 1, network.settings.width), peaks.flatten(2)], -1)
    assert network.vision.peak_logits(Glimpse(code, logits)).item() == pytest.approx(2.5, abs=1e-4)


def test_a_search_ends_its_circle_in_the_pose_that_it_began_with(network, tmp_path):
    save_network(network, tmp_path / "policy")
    player, poses = Player(tmp_path / "policy", "float32"), []
    with practice_world("rooms", 0) as env:
        level = env.unwrapped.level

        def act(obs):
            poses.append(level.world.player)
            return player.learner.infer(obs) and noop_action()

        player.learner.act = act
        scene = player.play(env, "rooms", Play.SEARCH, np.random.default_rng(0), handover_steps=1)
        starts = level.scene.hidden_start, level.scene.shots["first"].camera
    assert [frame.previous_action["camera"][1] for frame in scene.frames[:38]] == [0, *[10] * 36, 0]
    [pose] = poses
    assert pose.distance_to(*starts[0][:2]) < 2
    assert (
        min(abs((pose.heading_degrees - x.heading_degrees + 180) % 360 - 180) for x in starts) < 1
    )
