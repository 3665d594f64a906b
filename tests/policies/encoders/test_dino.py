"""The real facebook/dinov2-small, which is downloaded from the hub."""

import json
import sys

import cv2
import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

from policies import CheckpointError, DinoEncoder, Rocket2Policy
from policies.encoders import load_encoder
from tests import hub


@pytest.fixture(scope="module")
def encoder():
    hub.require(hub.DINOV2)
    return load_encoder("dino")


def scene(column, row=1):
    """A red ball on grass under a sky, in one cell of the 5 by 3."""
    frame = np.full((84, 140, 3), (60, 140, 50), np.uint8)
    frame[:30] = (130, 180, 250)
    return cv2.circle(frame, (28 * column + 14, 28 * row + 14), 11, (220, 20, 20), -1)


def test_a_latent_is_dinos_patches_averaged_over_cells(encoder):
    pixels = (scene(1) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    with torch.no_grad():
        tokens = encoder.model(torch.tensor(pixels).float().permute(2, 0, 1)[None])[0]
    cells = tokens[0, 1:].numpy().reshape(3, 2, 5, 2, 384).mean((1, 3))
    enlarged = scene(1).repeat(3, 0).repeat(3, 1)
    latents = encoder.encode(np.stack([enlarged[::-1], enlarged]))  # The first leaves no memory.
    assert (encoder.size, encoder.source, latents.dtype) == (5760, "dino", np.float32)
    np.testing.assert_allclose(latents[1], cells.ravel(), 0, 1e-3)


def test_where_a_thing_is_matters_more_than_the_light(encoder):
    frames = np.stack([scene(0), (scene(0) * 0.8).astype(np.uint8), scene(4)])
    left, dimmer, right = encoder.encode(frames)
    assert np.abs(left - dimmer).mean() < np.abs(left - right).mean() / 2
    most_changed = np.abs(left - right).reshape(15, -1).mean(1).argsort()[-2:]
    assert set(most_changed) == {5, 9}


@pytest.fixture
def folder(tmp_path):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 28}
    config = transformers.Dinov2WithRegistersConfig(**sizes)
    transformers.Dinov2WithRegistersModel(config).save_pretrained(tmp_path)
    return tmp_path


@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
def test_a_folder_opens_at_each_precision(folder, precision):
    exact, rough = load_encoder(folder), load_encoder(folder, precision=precision)
    assert type(exact) is DinoEncoder and exact.size == 15 * 16
    assert rough.identity != exact.identity == load_encoder(exact.source).identity
    first, second = (each.encode([scene(2)]) for each in (exact, rough))
    assert 0 < np.abs(first - second).mean() < 0.1 * np.abs(first).mean()


def test_no_weight_is_left_random_and_damage_is_named(folder):
    file = folder / "model.safetensors"
    tensors = safetensors.torch.load(file.read_bytes())
    safetensors.torch.save_file(tensors | {"layernorm.bias": torch.zeros(3)}, file)
    with pytest.raises(CheckpointError, match="could not read it"):
        load_encoder(folder)
    del tensors["layernorm.bias"]
    safetensors.torch.save_file(tensors, file)
    with pytest.raises(CheckpointError, match=r"layernorm\.bias is missing"):
        load_encoder(folder)
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(CheckpointError, match="could not read it"):
        load_encoder(folder)


def test_another_kind_of_model_is_refused(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "bert"}))
    with pytest.raises(CheckpointError, match="model_type is 'bert'"):
        load_encoder(tmp_path)


@pytest.mark.parametrize("load", [load_encoder, Rocket2Policy.load])
def test_the_missing_extra_is_named_before_any_download(load, monkeypatch):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", None)
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(ValueError, match=r"crossview\[hub\]"):
        load("dino")
