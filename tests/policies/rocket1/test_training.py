"""``crossview train rocket1``, on a few real Doom episodes."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import policies
from crossview.cli import main
from envwrappers.doom.training_envs import task_with_teacher
from policies import checkpoints
from policies.rocket1.settings import NANO
from policies.rocket1.train import (
    Rocket1Trainer,
    Rocket1TrainingSettings,
    network_inputs,
    train_rocket1,
)
from policies.rocket2.training.replay import Episode, Replay, labelled_image, write_round

FLAGS = "--tasks interact_chest --rounds 1 --episodes-per-round 2 --updates-per-round 4"
SETTINGS = Rocket1TrainingSettings(("interact_chest",), 1, 2, 4, clips_per_update=2)


def test_the_command_gives_a_policy_and_refuses_other_settings(tmp_path):
    main(["train", "rocket1", *FLAGS.split(), "--clips-per-update", "2", "--out", str(tmp_path)])
    assert isinstance(policies.load(tmp_path), policies.Rocket1Policy)
    assert not (tmp_path / "episodes").exists()
    with pytest.raises(ValueError, match="seed was 0, not 1"):
        train_rocket1(task_with_teacher, replace(SETTINGS, seed=1), tmp_path)


def test_the_defaults_made_the_shipped_weights():
    config = checkpoints.read_config(checkpoints.locate("rocket1-nano"))
    recorded = {name: x for name, x in config["training"].items() if name != "rounds_done"}
    recorded["tasks"] = tuple(recorded["tasks"])
    assert Rocket1TrainingSettings(**recorded) == Rocket1TrainingSettings()
    assert policies.load("rocket1-nano").network.settings == NANO


def test_training_sees_what_the_policy_does_and_masks_only_at_its_interval(tmp_path):
    vision = policies.load("nano").network.vision
    network = Rocket1Trainer(task_with_teacher, SETTINGS, torch.device("cpu")).network
    frame = np.random.default_rng(0).integers(0, 256, (360, 640, 3), np.uint8)
    instances = np.zeros((360, 640), np.uint8)
    instances[100:150, 30:90], instances[200:220, 400:450] = 1, 2
    row = labelled_image(vision, frame, instances)
    write_round(tmp_path / "round", [Episode(3, [row, row], [row] * 4)])
    batch = Replay([tmp_path / "round"]).sample(1, 4, False, np.random.default_rng(1))
    views, masks, interactions = network_inputs(batch, np.array([3]))
    mask = network.resize_mask((instances == 1).view(np.uint8))
    np.testing.assert_array_equal(views[0, 0], network.resize_view(frame))
    np.testing.assert_allclose(masks[0], [mask, 0 * mask, 0 * mask, mask])
    assert interactions.tolist() == [[3] * 4]


@pytest.mark.parametrize("name", ["rounds", "clips_per_update", "learning_rate"])
def test_bad_settings_are_named(name):
    with pytest.raises(ValueError, match=f"{name} must be above zero"):
        Rocket1TrainingSettings(**{name: 0})
