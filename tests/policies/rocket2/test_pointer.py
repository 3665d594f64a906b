"""The pointer's match and its training's mirror, against hand-worked cases."""

import math
from dataclasses import asdict, replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from envwrappers.codec import INVENTORY_INDEX, decode_action, encode_action
from envwrappers.doom.training_envs import task_with_teacher
from envwrappers.tasks import LANDMARK_OFFSET
from policies import CheckpointError, Rocket2Policy
from policies.rocket2 import PRESETS
from policies.rocket2.network import Rocket2Network, action_vector
from policies.rocket2.pointer import PointerVision
from policies.rocket2.policy import save_network
from policies.rocket2.settings import PointerSettings
from policies.rocket2.training.replay import labelled_image, mirrored
from policies.rocket2.training.settings import TrainingSettings
from policies.rocket2.training.train import PointerTrainer, preset_of, train_rocket2
from policies.training.runs import open_run

VISION = PointerVision(PointerSettings(), 8)


def test_a_target_whose_landmark_is_hidden_is_found_by_elimination():
    red, blue, green, unsure = [1, 0, 0], [0, 1, 0], [0, 0, 1], [3**-0.5] * 3
    goal_keys = torch.tensor([[*look, 0.0] for look in (unsure, red, blue)])
    keys = torch.tensor([[*look, 0.0] for look in (red, green, blue)])
    first_is_masked = torch.tensor([[1.0, 0, 0]])
    likeness = 8 / math.sqrt(3)
    assert VISION.match(keys, goal_keys, first_is_masked)[0].tolist() == pytest.approx(
        [likeness] * 3
    )

    eliminating = PointerVision(PointerSettings(elimination=True), 8)
    taken, free = (
        likeness - 1.5 * math.log1p(rivals / (1 + math.exp(-8)) * math.exp(-likeness - 2))
        for rivals in (math.exp(8) + 1, 2)
    )
    logits = eliminating.match(keys, goal_keys, first_is_masked)[0]
    assert logits.tolist() == pytest.approx([taken, free, taken], abs=1e-4)
    assert free > taken + 2


@pytest.mark.parametrize("is_taught", [False, True])
def test_cloning_reaches_the_pointer_only_when_asked(is_taught):
    torch.manual_seed(0)
    network = Rocket2Network(TrainingSettings(cloning_trains_pointer=is_taught).network)
    cells = network.vision.encode_views(torch.randint(255, (2, 72, 128, 3), dtype=torch.uint8))
    goals = network.vision.encode_goals(cells[:1], torch.rand(1, 9, 16).round())
    prediction, _ = network(cells[None], goals, torch.tensor([1]), torch.zeros(1, 2, 21))
    prediction.latent.sum().backward()
    gradient = network.vision.log_sharpness.grad
    assert (gradient is not None and bool(gradient != 0)) == is_taught


@given(st.integers(0, 2**32), st.integers(0, INVENTORY_INDEX - 1), st.integers(0, 120))
def test_a_mirrored_row_is_the_row_of_the_mirrored_frame(seed, buttons, camera):
    rng = np.random.default_rng(seed)
    image = rng.integers(256, size=(144, 256, 3), dtype=np.uint8)
    instances = np.zeros((144, 256), np.uint8)
    for number in (1, 2, 3, 1 + LANDMARK_OFFSET):
        x, y = rng.integers(0, 100, 2)
        instances[y : y + 20, x + 50 * (number % 3) :][:, :30] = number
    action = decode_action(buttons, camera)
    opposite = action | {"left": action["right"], "right": action["left"]}
    opposite["camera"] = action["camera"] * (1, -1)

    def row_of(image, instances, action):
        row = labelled_image(VISION, image, instances)
        row["previous_action"], row["teacher_action"] = action_vector(action), encode_action(action)
        return row[None]

    flipped = mirrored(row_of(image, instances, action))
    expected = row_of(image[:, ::-1].copy(), instances[:, ::-1].copy(), opposite)
    for name in expected.dtype.names:
        np.testing.assert_allclose(flipped[name], expected[name], atol=1e-5, err_msg=name)


def test_a_checkpoint_brings_its_preset_and_no_layer_is_left_random_unasked():
    assert (preset_of("nano"), preset_of("dino")) == ("nano", "dino")
    with pytest.raises(CheckpointError, match="tensors can be taken"):
        PointerTrainer(task_with_teacher, TrainingSettings(), torch.device("cpu")).start_from(
            "dino"
        )


def test_a_run_takes_the_layers_of_a_checkpoint_that_fit(capsys):
    nano = Rocket2Policy.load("nano").network.state_dict()
    trainer = PointerTrainer(
        task_with_teacher, TrainingSettings(preset="dino"), torch.device("cpu")
    )
    trainer.start_from("nano", may_start_layers=True)
    assert "start at random: vision.stem" in capsys.readouterr().err
    dino = trainer.network.state_dict()
    for name, tensor in nano.items():
        assert torch.equal(tensor, dino[name]) != name.startswith("vision.stem."), name


def test_a_checkpoint_that_hardly_fits_is_refused(tmp_path):
    other = replace(PRESETS["nano"], width=32, vision=PointerSettings(channels=16))
    save_network(Rocket2Network(other), tmp_path)
    with pytest.raises(CheckpointError, match="tensors can be taken"):
        PointerTrainer(task_with_teacher, TrainingSettings(), torch.device("cpu")).start_from(
            str(tmp_path)
        )


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"mirror_share": 1.5}, "from 0 to 1"),
        ({"glimpse_share": math.nan}, "from 0 to 1"),
        ({"teacher_rounds": 0}, "1 or more"),
        ({"teacher_stride": 0}, "above zero"),
        ({"preset": "paper"}, "nano or dino"),
    ],
)
def test_bad_training_settings_name_their_cause(setting, cause):
    with pytest.raises(ValueError, match=cause):
        TrainingSettings(**setting)


def test_a_run_that_has_learned_nothing_is_no_policy(tmp_path):
    PointerTrainer(task_with_teacher, TrainingSettings(), torch.device("cpu")).save_policy(
        tmp_path, {"rounds_done": 0}
    )
    with pytest.raises(CheckpointError, match="not finished a round"):
        Rocket2Policy.load(tmp_path)


def test_a_resumed_run_does_not_need_what_it_started_from(tmp_path):
    settings = TrainingSettings(checkpoint=str(tmp_path / "gone"), tasks=("tool_fire",), rounds=1)
    with pytest.raises(CheckpointError, match="no such file"):
        train_rocket2(task_with_teacher, settings, tmp_path / "run")
    with open_run(
        tmp_path / "run",
        asdict(settings) | {"preset": "nano"},
        PointerTrainer(task_with_teacher, settings, torch.device("cpu")),
    ) as run:
        run.finish_round({})
    assert train_rocket2(task_with_teacher, settings, tmp_path / "run") == run.policy_folder


def test_shared_episodes_are_named_after_all_that_they_depend_on():
    plain = TrainingSettings()
    changes = {"preset": "dino", "tasks": ("tool_fire",), "varied": True, "seed": 1}
    changes |= {"episodes_per_round": 24, "glimpse_share": 0, "teacher_stride": 2}
    names = {replace(plain, **{name: x}).teachers_episodes_name for name, x in changes.items()}
    assert len(names - {plain.teachers_episodes_name}) == len(changes)
    assert (
        replace(plain, visibility_weight=0).teachers_episodes_name == plain.teachers_episodes_name
    )
