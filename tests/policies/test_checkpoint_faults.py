"""Spoilt settings, absurd files, kills and a full disk."""

import dataclasses
import json
import shutil
import zipfile

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import policies
from policies import CheckpointError, SBCPolicy, checkpoints
from policies.vpt.loading import load_network, save_network
from policies.vpt.network import VPTNetwork
from tests.envwrappers.demos.harness import NoiseEnv, record_noise
from tests.forks import killed_before_each_move
from tests.fuzzing import DEEP, altered, damaged, spoilt_json, under_caps

OBS, _ = NoiseEnv().reset(seed=0)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A folder and the settings of each kind of checkpoint. BC's and GAIL's are VPT's kind."""
    root = tmp_path_factory.mktemp("checkpoints")
    for name in ("nano", "rocket1-nano", "vpt-nano"):
        shutil.copytree(checkpoints.locate(name), root / name)
    record_noise(root / "demos", [{"forward": 1}] * 5)
    SBCPolicy.from_demos(root / "demos", index=root / "index").save(root / "sbc")
    configs = {
        file.parent: checkpoints.read_config(file.parent) for file in root.glob("*/config.json")
    }
    return {folder.name: (folder, config | {"training": {}}) for folder, config in configs.items()}


def load_and_act(folder, config):
    (folder / "config.json").write_bytes(
        config if isinstance(config, bytes) else json.dumps(config).encode()
    )
    policy = policies.load(folder)
    policy.reset(seed=0)
    return policy.act(OBS | {"goal_view": OBS["pov"]})  # ROCKET-1 takes no other view.


@pytest.mark.parametrize("name", ["nano", "rocket1-nano", "vpt-nano", "sbc"])
@given(data=st.data())
def test_spoilt_settings_are_refused_or_give_a_policy_that_acts(saved, name, data):
    folder, config = saved[name]
    settings = altered(config["settings"]).map(lambda each: config | {"settings": each})
    try:
        action = load_and_act(folder, data.draw(settings | spoilt_json(config)))
    except CheckpointError as error:
        action = None if str(folder) in str(error) else error
    assert action is None or NoiseEnv().action_space.contains(action)


@given(data=st.data())
def test_a_damaged_torch_file_is_read_or_named(tmp_path_factory, data):
    file = tmp_path_factory.getbasetemp() / "damaged.ckpt"
    torch.save({"a": torch.ones(1), "b": [1, "é"]}, file)
    file.write_bytes(data.draw(damaged(file.read_bytes())))
    with pytest.raises(CheckpointError, match=r"damaged\.ckpt"):
        policies.load(file)


def test_absurd_sizes_are_refused_under_caps(saved):
    def with_settings(name, part=None, **changes):
        folder, config = saved[name]
        changes = {part: config["settings"][part] | changes} if part else changes
        return folder, config | {"settings": config["settings"] | changes}

    def refuse_all():
        for (folder, config), cause in [
            (with_settings("nano", "vision", image_size=[2**16, 2**16]), "limited to 1 to 4,096"),
            (with_settings("nano", "vision", kernels=[[3, 3, 10**9]] * 4), "limited to"),
            (with_settings("nano", "vision", kernels=[[1, 1, 1]] * 50_000), "at most 100 layers"),
            (with_settings("nano", width=2**16), "mismatched"),
            (with_settings("nano", memory_steps=10**50), "limited to"),
            (with_settings("rocket1-nano", "backbone", image_size=[2**20, 8]), "limited to"),
            (with_settings("rocket1-nano", memory_steps=2**16), "mismatched"),
            (with_settings("vpt-nano", channels=[2**16] * 100), "mismatched"),
            (with_settings("vpt-nano", window=10**200), "100 digits"),
            ((saved["sbc"][0], DEEP.encode()), "100 deep"),
            ((saved["sbc"][0], b" " * 1_000_001), "1,000,000 bytes"),
        ]:
            with pytest.raises(CheckpointError, match=cause):
                load_and_act(folder, config)

    load_and_act(*saved["nano"])  # What a first load imports must not count.
    under_caps(refuse_all)


def test_files_that_declare_more_than_they_hold_are_refused_under_caps(tmp_path):
    with zipfile.ZipFile(tmp_path / "bomb.ckpt", "w", zipfile.ZIP_DEFLATED) as bomb:
        bomb.writestr("archive/data.pkl", bytes(10**7))
    header = json.dumps({"a": {"dtype": "U8", "shape": [2**40], "data_offsets": [0, 2**40]}})
    (tmp_path / "huge").write_bytes(len(header).to_bytes(8, "little") + header.encode())
    network = torch.nn.Linear(2**16, 2**16, bias=False, device="meta")
    repeated = {"weight": torch.zeros(1, 1).expand(2**16, 2**16)}

    def refuse_all():
        with pytest.raises(CheckpointError, match="unpacks to over twice"):
            policies.load(tmp_path / "bomb.ckpt")
        with pytest.raises(CheckpointError, match="truncated"):
            checkpoints.read_tensors(tmp_path / "huge")
        with pytest.raises(CheckpointError, match="declares more values than it holds"):
            checkpoints.assign_weights(network, repeated, tmp_path)

    under_caps(refuse_all)


@pytest.fixture(scope="module")
def two_networks():
    """Their tensors have the same shapes, so a mixture of the two would load."""
    old = load_network()
    return old, VPTNetwork(dataclasses.replace(old.settings, temperature=0.5))


def which(folder, networks):
    found = load_network(folder)
    (number,) = [n for n, network in enumerate(networks) if network.settings == found.settings]
    torch.testing.assert_close(found.state_dict(), networks[number].state_dict(), rtol=0, atol=0)
    return number


def test_a_killed_save_leaves_the_old_checkpoint_or_the_new(tmp_path, two_networks):
    old, new = two_networks

    def save_over_the_old(_):
        save_network(old, tmp_path)
        assert {file.name for file in tmp_path.iterdir()} == {"config.json", "model.safetensors"}
        return lambda: save_network(new, tmp_path)

    found = [which(tmp_path, two_networks) for _ in killed_before_each_move(save_over_the_old)]
    assert [*found, which(tmp_path, two_networks)] == [0, 0, 0, 1, 1]


@pytest.mark.parametrize("name", ["nano", "rocket1-nano", "vpt-nano"])
def test_workers_can_tell_copies_that_differ_only_in_their_settings(name, tmp_path):
    identity = policies.load(name).checkpoint_identity
    folder = shutil.copytree(checkpoints.locate(name), tmp_path / name)
    assert policies.load(folder).checkpoint_identity == identity
    config = json.loads((folder / "config.json").read_text())
    config["settings"]["temperature"] = 0.123
    (folder / "config.json").write_text(json.dumps(config))
    assert policies.load(folder).checkpoint_identity != identity


def test_a_full_disk_leaves_the_old_checkpoint(disk, two_networks):
    old, new = two_networks
    save_network(old, disk.folder)
    weights_bytes = (disk.folder / "model.safetensors").stat().st_size
    for room in (0, -(-weights_bytes // 4096) * 4096):  # The second is just enough for the weights.
        with disk.with_room_for(room), pytest.raises(OSError, match=f"No space.*{disk.folder}"):
            save_network(new, disk.folder)
        assert which(disk.folder, two_networks) == 0 and len(list(disk.folder.iterdir())) == 2
    save_network(new, disk.folder)
    assert which(disk.folder, two_networks) == 1
