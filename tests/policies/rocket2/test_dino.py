"""The dino preset, on the real facebook/dinov2-small."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file

from envwrappers.doom.training_envs import varied_task_with_teacher
from policies import CheckpointError, Rocket2Policy, checkpoints
from policies.rocket2.training.collection import collect_round
from policies.rocket2.training.replay import Replay
from policies.rocket2.training.settings import TrainingSettings
from policies.rocket2.training.train import PointerTrainer
from tests import hub


@pytest.fixture(scope="module")
def dino():
    hub.require(hub.DINOV2)
    return Rocket2Policy.load("dino")


def test_the_backbone_is_the_hubs_fourth_block(dino):
    views = torch.randint(255, (1, 126, 224, 3), generator=torch.manual_seed(0), dtype=torch.uint8)
    pixels = (views / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor(
        [0.229, 0.224, 0.225]
    )
    whole = transformers.AutoModel.from_pretrained(checkpoints.locate("facebook/dinov2-small"))
    with torch.no_grad():
        fourth = whole(pixels.permute(0, 3, 1, 2), output_hidden_states=True).hidden_states[4]
    expected = torch.layer_norm(fourth[0, 1:], [384]).reshape(9, 16, 384)
    torch.testing.assert_close(dino.network.vision.backbone(views)[0], expected, atol=1e-4, rtol=0)


def test_int8_is_refused_as_with_every_other_vit(dino):
    with pytest.raises(ValueError, match="would change this network's actions"):
        type(dino).load("dino", precision="int8")


def test_a_checkpoint_names_its_backbone_and_refuses_another(dino, tmp_path):
    dino.save(tmp_path)
    assert not [name for name in load_file(tmp_path / "model.safetensors") if "backbone" in name]
    assert Rocket2Policy.load(tmp_path).checkpoint_sha256 == dino.checkpoint_sha256
    config = json.loads((tmp_path / "config.json").read_text())
    backbone = config["settings"]["vision"]["backbone"]
    for change, cause in ({"blocks": 13}, "do not fit"), ({"sha256": "0"}, "not the backbone"):
        backbone |= change
        (tmp_path / "config.json").write_text(json.dumps(config))
        with pytest.raises(CheckpointError, match=cause):
            Rocket2Policy.load(tmp_path)


def test_stored_outputs_stand_for_their_frames_in_training(dino, tmp_path):
    goal_views = []

    def spied_task(task, resolution):
        env, teacher = varied_task_with_teacher(task, resolution)
        reset = env.reset

        def spied_reset(**options):
            obs, info = reset(**options)
            goal_views.append(obs["goal_view"])
            return obs, info

        env.reset = spied_reset
        return env, teacher

    settings = TrainingSettings(
        "dino", tasks=("navigate_ocean",), episodes_per_round=2, glimpse_share=1, teacher_stride=2
    )
    collect_round(spied_task, settings, 0, "dino", tmp_path / "round")
    stored = np.load(tmp_path / "round/rows.npy")["image"]
    assert len(stored) == 2 * (2 + 2) + 1  # Two views and two of three steps each, then black.
    vision = dino.network.vision
    views = np.stack([vision.resize_view(view) for view in (goal_views[0], 0 * goal_views[0])])
    expected = vision.backbone(torch.from_numpy(views))
    np.testing.assert_allclose(stored[[0, -1]], expected, atol=0.02)

    trainer = PointerTrainer(
        spied_task, replace(settings, images_per_update=8), torch.device("cpu")
    )
    before = trainer.network.vision.stem[0][0].weight.clone()
    trainer.update(trainer.draw(Replay([tmp_path / "round"]), 1), 1)
    assert not torch.equal(before, trainer.network.vision.stem[0][0].weight)
