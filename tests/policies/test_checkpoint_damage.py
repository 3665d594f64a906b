"""Damage that leaves a file its size, saves that meet, and names with two meanings."""

import hashlib
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st

import policies
from policies import CheckpointError, RandomPolicy, VPTPolicy, checkpoints
from policies.encoders import load_encoder
from policies.training.runs import open_run
from policies.vpt.loading import load_network, save_network
from tests.policies.test_checkpoints import edit_config
from tests.policies.training.test_runs import Counter
from tests.policies.vpt import tiny


@pytest.mark.parametrize("name", checkpoints.shipped_names())
def test_shipped_weights_carry_their_checksum(name):
    folder = checkpoints.locate(name)
    digest = hashlib.sha256((folder / "model.safetensors").read_bytes()).hexdigest()
    assert json.loads((folder / "config.json").read_text())["weights_sha256"] == digest


@given(data=st.data())
def test_any_changed_bit_of_the_weights_is_named(tmp_path_factory, data):
    file = tmp_path_factory.getbasetemp() / "bits/model.safetensors"
    checkpoints.write_checkpoint(file.parent, "any", {}, {"weight": torch.arange(40.0)})
    content = bytearray(file.read_bytes())
    content[data.draw(st.integers(0, len(content) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    file.write_bytes(content)
    with pytest.raises(CheckpointError, match=r"model\.safetensors: it"):
        checkpoints.read_tensors(file)


def test_weights_in_float16_and_without_a_checksum_open(tmp_path):
    save_network(network := tiny.network(), tmp_path)
    halves = {name: x.half() for name, x in network.state_dict().items()}
    safetensors.torch.save_file(halves, tmp_path / "model.safetensors")
    with pytest.raises(CheckpointError, match="remove weights_sha256"):
        load_network(tmp_path)
    edit_config(tmp_path, lambda config: config.pop("weights_sha256"))
    expected = {name: x.float() for name, x in halves.items()}
    torch.testing.assert_close(load_network(tmp_path).state_dict(), expected, rtol=0, atol=0)


@pytest.mark.parametrize("value", [torch.nan, -torch.inf])
def test_one_weight_that_is_no_number_is_named_in_any_layout(tmp_path, value):
    network, released = tiny.network(), tiny.released_tensors()
    network.state_dict()["final_ln.weight"][3] = released["net.final_ln.weight"][3] = value
    save_network(network, tmp_path / "ours")
    torch.save(released, tmp_path / "theirs.weights")
    for name in ("ours", "theirs.weights"):
        with pytest.raises(CheckpointError, match=r"NaN or infinity, in final_ln\.weight"):
            policies.load(tmp_path / name)


def test_saves_that_meet_leave_one_whole_checkpoint(tmp_path):
    def save(number):
        checkpoints.write_checkpoint(tmp_path, "any", {"n": number}, {"n": torch.tensor(number)})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(save, range(24)))
    stored = checkpoints.read_tensors(tmp_path / "model.safetensors")
    assert stored["n"] == checkpoints.read_config(tmp_path)["n"]
    assert {file.name for file in tmp_path.iterdir()} == {"config.json", "model.safetensors"}


def test_a_run_that_diverges_keeps_its_last_round(tmp_path):
    with open_run(tmp_path, {}, counter := Counter()) as run:
        counter.count = 1.0
        run.finish_round({})
        counter.count = torch.tensor(torch.nan)
        with pytest.raises(ValueError, match="diverged in round 2"):
            run.finish_round({})
    with open_run(tmp_path, {}, counter) as run:
        assert counter.count == 1 == len(run.log)


def test_a_zeroed_stretch_of_a_runs_state_is_named(tmp_path):
    counter = Counter()
    counter.count = [1.5] * 100
    with open_run(tmp_path, {}, counter):
        file = tmp_path / "state.pt"
    file.write_bytes(file.read_bytes().replace(b"\x3f\xf8" + bytes(6), bytes(8)))
    with (
        pytest.raises(CheckpointError, match=r"state\.pt: it is damaged"),
        open_run(tmp_path, {}, counter),
    ):
        pass


@pytest.mark.parametrize("name", ["nano", "vpt-nano", "random"])
def test_a_name_with_two_meanings_is_refused_and_a_path_is_not(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(name).mkdir()
    built_in = type(policies.load(name))  # A folder of anything else is no second meaning.
    save_network(tiny.network(), name)
    with pytest.raises(CheckpointError, match=f"Write ./{name} for your own"):
        policies.load(name)
    for source in (f"./{name}", Path(name), checkpoints.as_source(Path(name))):
        assert policies.load(source).network.settings == tiny.SETTINGS
    shutil.rmtree(name)
    assert type(policies.load(name)) is built_in


def test_a_name_with_one_meaning_opens(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(checkpoints.locate("vpt-nano"), "vpt-nano")
    save_network(tiny.network(), "bc")
    RandomPolicy().save("random")
    found = [type(policies.load(name)) for name in ("vpt-nano", "bc", "random")]
    assert found == [VPTPolicy, VPTPolicy, RandomPolicy]


def test_a_local_dino_is_not_passed_over(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("dino").mkdir()
    Path("dino/config.json").write_text('{"model_type": "dinov2"}')
    with pytest.raises(CheckpointError, match="both facebook/dinov2-small and"):
        load_encoder("dino")
