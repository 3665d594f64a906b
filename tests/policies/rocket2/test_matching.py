"""Learning where each patch of one picture lies in another."""

import math
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from envwrappers.doom.practice import practice_world
from policies import GeneralSettings, train_general
from policies.blocks.vit import PostNormLayer
from policies.rocket2.training.general import collection, train
from policies.rocket2.training.general.matching import matching_loss, true_matches
from policies.rocket2.training.general.store import read_round
from policies.rocket2.training.general.train import GeneralTrainer
from policies.rocket2.training.start import MASK_BACKBONE, starting_network
from tests import hub

TOURED = GeneralSettings(
    worlds=("rooms",),
    rounds=1,
    stills=0,
    episodes=0,
    tours=2,
    updates_per_round=1,
    scenes_per_update=1,
    episodes_per_update=0,
    decay_rounds=0,
)


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    hub.require(MASK_BACKBONE)
    folder = tmp_path_factory.mktemp("toured") / "stage"
    train_general(practice_world, TOURED, folder)
    return folder


def trainer_of(settings):
    network = starting_network(None, "small", 0)
    return GeneralTrainer(practice_world, network, settings, torch.device("cpu"))


@given(st.integers(0, 10**6))
def test_points_match_within_their_two_reaches_however_far_from_the_maps_origin(seed):
    rng = np.random.default_rng(seed)
    a, b = rng.uniform((0, 0, 0, 50), (60, 60, 60, 400), (2, 30, 4)) + np.array([2e4, -9e3, 0, 0])
    a[0] = b[1] = np.nan
    apart = np.linalg.norm(a[:, None, :3] - b[:, :3], axis=-1)
    margins = apart - 0.065 * np.hypot(a[:, None, 3], b[:, 3])
    found = true_matches(*(torch.tensor(x, dtype=torch.float32)[None] for x in (a, b)))[0].numpy()
    assert found[margins < -0.01].all() and not found[~(margins < 0.01)].any()


def test_a_hand_worked_loss_counts_any_match_and_no_row_without_one():
    logits = torch.tensor([[[1.0, 3, 4], [5, 1, 2], [1, 1, 8]]]).log()
    matches = torch.tensor([[[1, 1, 0], [0, 0, 0], [1, 0, 0]]]).bool()
    expected = -(math.log(0.5) + math.log(0.1)) / 2
    assert matching_loss(logits, matches).item() == pytest.approx(expected, abs=1e-4)
    assert matching_loss(logits, matches & False).item() == 0


def test_a_token_holds_the_matches_of_its_four_patches(stage):
    matches = torch.zeros(1, 240, 240, dtype=torch.bool)
    matches[0, 21, 42] = matches[0, 239, 1] = True
    by_token = trainer_of(TOURED).network.vision.by_token(matches)
    assert by_token[0].nonzero().tolist() == [[0, 11], [59, 0]]


@torch.no_grad()
def test_the_head_that_is_taught_is_one_that_the_layer_attends_by():
    layer, x = PostNormLayer(16, 2), torch.randn(1, 5, 16)
    layer.qkv.weight[8:16], layer.qkv.bias[8:16] = 0, 0  # The second head then attends evenly.
    first = layer.first_head_logits(x, x).softmax(-1)
    torch.testing.assert_close(layer.attention(x), (first + 1 / 5) / 2)


def test_a_mirrored_tour_keeps_its_points_with_their_pixels_and_has_no_actions(stage, monkeypatch):
    player, scenes = collection.Player(stage / "policy", "float32"), []
    with practice_world("rooms", 0) as env:
        for share in (0, 1):
            monkeypatch.setattr(collection, "_MIRRORED_TOUR_SHARE", share)
            scenes.append(next(player.tour(env, "rooms", 1, np.random.default_rng(0))))
    plain, mirrored = (each.frames[0] for each in scenes)
    for name in ("view", "points"):
        np.testing.assert_array_equal(getattr(plain, name)[:, ::-1], getattr(mirrored, name))
    assert plain.teacher and not mirrored.teacher


def test_the_similarity_and_the_fusion_both_learn_to_match(stage):
    trainer = trainer_of(TOURED)
    trainer.add(read_round(stage / "scenes/round-0001"))
    batch = trainer.draw(0)
    trainer.learning_rate = lambda _: 3e-3
    first, *_, last = (trainer.update(batch, number) for number in range(12))
    for name in ("pair_similarity_matching", "pair_fusion_matching"):
        assert last[name] < 0.85 * first[name]


def test_a_round_is_logged_though_some_of_its_batches_had_no_tour(stage):
    measured = [{"cloning": 1, "matching": 2}, {"cloning": 2}, {"cloning": 6, "matching": 4}]
    for some in (measured, measured[1:] + measured[:1]):
        assert trainer_of(TOURED).summarise(None, some) == {"cloning": 3, "matching": 3}


def test_only_the_latest_rounds_are_drawn_from(stage):
    early, late = read_round(stage / "scenes/round-0001")[:2]
    trainer = trainer_of(replace(TOURED, replay_rounds=1, scenes_per_update=6))
    trainer.add([early])
    trainer.add([late])
    drawn = trainer.draw(0).pairs.pictures.points.flatten(0, 1).nan_to_num().numpy()
    assert all((x == np.nan_to_num(late.rows["points"])).all((1, 2)).any() for x in drawn)


def test_an_earlier_round_past_the_replay_is_not_read(stage, tmp_path, monkeypatch):
    for name in ("round-0001", "round-0002"):
        shutil.copytree(stage / "scenes/round-0001", tmp_path / "earlier/scenes" / name)
    checked = []
    monkeypatch.setattr(train, "is_whole", lambda folder: not checked.append(folder.name))
    later = replace(TOURED, tours=0, replay_rounds=1)
    train_general(practice_world, later, tmp_path / "later", earlier=[tmp_path / "earlier"])
    assert checked == ["round-0002"]
