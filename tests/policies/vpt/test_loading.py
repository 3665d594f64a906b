import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch

import policies
from policies import CheckpointError, VPTEncoder, VPTPolicy
from policies.vpt.loading import load_network, save_network
from tests.policies.test_checkpoints import RunsCode, edit_config
from tests.policies.vpt import tiny


def test_every_layout_gives_one_network_and_its_own_temperature(tmp_path):
    for name in ("openai", "alone", "hub", "warm"):
        (tmp_path / name).mkdir()
    extra = {"aux_value_head.linear.weight": torch.zeros(1, 16)}
    save_network(tiny.network(), tmp_path / "ours")
    temperatures = {
        tiny.write_weights(tmp_path / "openai/a.weights", tiny.released_tensors() | extra): 3,
        tiny.write_model(tmp_path / "openai/a.model"): 3,
        tmp_path / "openai": 3,
        tiny.write_weights(tmp_path / "alone/a.weights"): 2,
        tmp_path / "alone": 2,
        tiny.write_hub(tmp_path / "hub"): 1,
        tmp_path / "hub/model.safetensors": 1,
        tiny.write_hub(tmp_path / "warm", temperature=1.5): 1.5,
        tiny.write_lightning(tmp_path / "tuned.ckpt"): 1,
        tiny.write_lightning(tmp_path / "cool.ckpt", temperature=0.5): 0.5,
        tmp_path / "ours": 1,
    }
    (tmp_path / "openai/._a.weights").write_bytes(b"left by macOS")
    original = VPTEncoder(tiny.network())
    for source, temperature in temperatures.items():
        policy = policies.load(str(source))
        assert type(policy) is VPTPolicy and policy.temperature == temperature, source
        torch.testing.assert_close(policy.network.state_dict(), original.network.state_dict())
        assert VPTEncoder.load(source).identity == original.identity


def test_openai_files_pair_up_as_they_are_released(tmp_path):
    tiny.write_model(tmp_path / "2x.model", temperature=5)
    tiny.write_model(tmp_path / "foundation-model-3x.model", temperature=7)
    names = {"rl-from-house-2x": 5, "bc-early-game-2x": 5, "bc-house-3x": 7, "other": 2}
    for name in names:
        tiny.write_weights(tmp_path / f"{name}.weights")
    for name, temperature in names.items():
        assert VPTPolicy.load(tmp_path / f"{name}.weights").temperature == temperature
    assert VPTPolicy.load(tmp_path / "foundation-model-3x.model").temperature == 7
    for ambiguous in (tmp_path, tmp_path / "2x.model"):
        with pytest.raises(CheckpointError, match=r"give the path.*bc-early-game-2x\.weights"):
            policies.load(ambiguous)
    with pytest.raises(CheckpointError, match=r"its \.weights file is missing"):
        policies.load(tiny.write_model(tmp_path / "foundation-model-1x.model"))


@pytest.mark.parametrize(
    "setting",
    [
        {"recurrence_type": "lstm"},
        {"attention_mask_style": "none"},
        {"init_norm_kwargs": {"batch_norm": True}},
        {"init_norm_kwargs": {"group_norm_groups": 2}},
        {"impala_kwargs": {"post_pool_groups": None}},
        {"use_pre_lstm_ln": True},
        {"use_pointwise_layer": False},
        {"pointwise_use_activation": True},
        {"recurrence_is_residual": False},
        {"img_shape": [64, 64, 3]},
        {"img_statistics": "statistics.npz"},
        {"scale_input_img": False},
        {"hidsize": 2048},
    ],
    ids=lambda setting: next(iter(setting)),
)
def test_other_architectures_are_refused_by_name_in_every_layout(tmp_path, setting):
    tiny.write_model(tmp_path / "a.model", **setting)
    sources = {
        tiny.write_weights(tmp_path / "a.weights"): "a.model",
        tiny.write_hub(tmp_path, policy_kwargs=setting): "config.json",
        tiny.write_lightning(tmp_path / "a.ckpt", policy_kwargs=setting): "a.ckpt",
    }
    for source, file in sources.items():
        with pytest.raises(CheckpointError, match=f"{file}: its {next(iter(setting))}"):
            load_network(source)


@pytest.mark.parametrize("temperature", ["hot", -1, "nan", None, [2]])
def test_a_temperature_that_is_no_number_is_refused(tmp_path, temperature):
    tiny.write_weights(tmp_path / "a.weights")
    with pytest.raises(CheckpointError, match=r"a\.model: its temperature"):
        load_network(tiny.write_model(tmp_path / "a.model", temperature))


def test_nucleus_sampling_is_not_dropped_silently(tmp_path):
    with pytest.warns(UserWarning, match="nucleus_prob"):
        load_network(tiny.write_hub(tmp_path, nucleus_prob=0.9))


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda t: t.clear(), "another model"),
        (lambda t: t.pop("net.lastlayer.layer.weight"), "lastlayer.layer.weight is missing"),
        (lambda t: t.pop("pi_head.camera.linear_layer.bias"), "camera.bias is missing"),
        (lambda t: t.update({"net.conv3d.weight": torch.zeros(1)}), "conv3d.weight is unknown"),
        (lambda t: t.update({"net.final_ln.bias": torch.zeros(3)}), r"final_ln.bias is \[3\]"),
        (lambda t: t.update({"net.final_ln.weight": torch.zeros(())}), "mismatched"),
    ],
)
def test_mismatched_tensors_are_named(tmp_path, edit, cause):
    tensors = tiny.released_tensors()
    edit(tensors)
    with pytest.raises(CheckpointError, match=rf"a\.weights.*{cause}"):
        load_network(tiny.write_weights(tmp_path / "a.weights", tensors))


def test_no_code_in_either_openai_file_runs(tmp_path):
    model, weights, evidence = (tmp_path / name for name in ("a.model", "a.weights", "ran"))
    tiny.write_weights(weights)
    model.write_bytes(pickle.dumps({"model": RunsCode(evidence)}))
    for source in (model, tmp_path):
        with pytest.raises(CheckpointError, match=r"a\.model.*io\.open.*unsafe"):
            load_network(source)
    with pytest.warns(UserWarning, match=r"io\.open.*without it"):
        assert VPTEncoder.load(weights).size == 16
    tiny.write_model(model)
    with pytest.raises(CheckpointError, match=r"a\.weights.*unsafe"):
        load_network(tiny.write_weights(weights, {"net": RunsCode(evidence)}))
    assert not evidence.exists()


@pytest.mark.parametrize("name", ["a.model", "a.weights"])
def test_a_failed_download_is_named(tmp_path, name):
    tiny.write_model(tmp_path / "a.model")
    tiny.write_weights(tmp_path / "a.weights")
    whole = (tmp_path / name).read_bytes()
    pointer = b"version https://git-lfs.github.com/spec/v1\n"
    for content in (b"", whole[:-9], whole[:40], pointer, b"<html>", b"\xff" * 200_000):
        (tmp_path / name).write_bytes(content)
        with pytest.raises(CheckpointError, match=f"{name}: it is"):
            policies.load(tmp_path)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ({"width": 32}, "model.safetensors: mismatched"),
        ({"layers": 10**9}, "config.json.*at most"),
        ({"heads": 3}, "config.json.*3 heads"),
        ({"channels": []}, "config.json.*positive"),
        ({"image_size": [0, 5]}, "config.json.*image_size"),
        ({"windw": 4}, "config.json.*windw"),
    ],
)
def test_our_own_damaged_settings_are_named(tmp_path, edit, cause):
    save_network(tiny.network(), tmp_path)
    edit_config(tmp_path, lambda config: config["settings"].update(edit))
    with pytest.raises(CheckpointError, match=cause):
        load_network(tmp_path)


def test_another_policy_is_refused():
    with pytest.raises(CheckpointError, match="'rocket2' policy, which holds no VPT"):
        VPTEncoder.load("nano")


def test_a_config_saved_on_windows_opens(tmp_path):
    config = tiny.write_hub(tmp_path, temperature=1.5) / "config.json"
    text = json.dumps(json.loads(config.read_text()), indent=2).replace("\n", "\r\n")
    config.write_bytes(text.encode("utf-8-sig"))
    assert policies.load(tmp_path).temperature == 1.5


def test_an_encoders_source_opens_it_from_any_working_directory(tmp_path, monkeypatch):
    save_network(tiny.network(), tmp_path / "mine")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    encoders = [VPTEncoder.load(source) for source in ("mine", Path("mine"), "~/mine")]
    monkeypatch.chdir(tmp_path / "mine")
    for encoder in encoders:
        again = VPTEncoder.load(encoder.source)
        np.testing.assert_array_equal(again.encode(tiny.frames(2)), encoder.encode(tiny.frames(2)))
