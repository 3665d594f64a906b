import json
import pickle

import pytest
import torch

import policies
from envwrappers.actions import make_action_space
from policies import CheckpointError, RandomPolicy, Rocket2Policy


@pytest.fixture
def folder(tmp_path):
    Rocket2Policy.load("nano").save(tmp_path)
    return tmp_path


def edit_config(folder, edit):
    config = json.loads((folder / "config.json").read_text())
    edit(config)
    (folder / "config.json").write_text(json.dumps(config))


@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
def test_a_missing_or_truncated_file_is_named(folder, name):
    content = (folder / name).read_bytes()
    for kept in (len(content) - 9, 20, 0):
        (folder / name).write_bytes(content[:kept])
        with pytest.raises(CheckpointError, match=f"{name}: it is (truncated|not valid JSON)"):
            policies.load(folder)
    (folder / name).unlink()
    with pytest.raises(CheckpointError, match=f"{name}: the file is missing"):
        policies.load(folder)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda c: c["settings"].update(width=64), "model.safetensors: mismatched"),
        (lambda c: c["settings"].update(temporal_layers=1), "blocks.1.* is unknown"),
        (lambda c: c["settings"].update(temporal_layers=3), "blocks.2.* is missing"),
        (lambda c: c["settings"].update(temporal_layers=10**9), "config.json.*at most"),
        (lambda c: c["settings"].update(heads=7), "config.json.*7 heads"),
        (lambda c: c["settings"].update(width="wide"), "(?s)config.json.*width"),
        (lambda c: c["settings"].update(temprature=1), "(?s)config.json.*temprature"),
        (lambda c: c["settings"]["vision"].update(channels="many"), "vision.pointer.channels"),
        (lambda c: c.pop("settings"), "config.json: its settings"),
        (lambda c: c.update(format_version=2), "format version is 2"),
        (lambda c: c.update(policy="dreamer"), "dreamer"),
    ],
)
def test_mismatched_settings_name_the_file_and_the_cause(folder, edit, cause):
    edit_config(folder, edit)
    with pytest.raises(CheckpointError, match=cause):
        policies.load(folder)


def test_a_config_saved_on_windows_and_a_path_to_either_file_open(folder):
    config = folder / "config.json"
    config.write_bytes(config.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    hashes = {policies.load(path).checkpoint_sha256 for path in (folder, *folder.iterdir())}
    assert hashes == {Rocket2Policy.load("nano").checkpoint_sha256}


@pytest.mark.parametrize("source", ["nanno", "paper", "no/such/folder", "missing.ckpt", ""])
def test_a_missing_source_never_gives_random_weights(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(CheckpointError, match=r"no such file|missing"):
        Rocket2Policy.load(source)


class RunsCode:
    def __init__(self, file):
        self.file = file

    def __reduce__(self):
        return open, (str(self.file), "w")


def test_lightning_files_are_never_unpickled_unsafely(tmp_path):
    file, evidence = tmp_path / "model.ckpt", tmp_path / "ran"
    torch.save({"state_dict": RunsCode(evidence)}, file)
    with pytest.raises(CheckpointError, match=r"model\.ckpt.*unsafe"):
        Rocket2Policy.load(file)
    file.write_bytes(pickle.dumps(RunsCode(evidence), protocol=2))
    with pytest.raises(CheckpointError, match=r"model\.ckpt"):
        Rocket2Policy.load(file)
    assert not evidence.exists()


def test_a_damaged_lightning_file_is_named(tmp_path):
    file = tmp_path / "model.ckpt"
    torch.save({"weights": torch.zeros(999)}, file)
    with pytest.raises(CheckpointError, match="not a Lightning checkpoint"):
        Rocket2Policy.load(file)
    for content in (file.read_bytes()[:2000], b"", b"hello"):
        file.write_bytes(content)
        with pytest.raises(CheckpointError, match=r"model\.ckpt: it is .*not a torch file"):
            Rocket2Policy.load(file)


def test_the_random_policy_keeps_the_interface(tmp_path):
    RandomPolicy().save(tmp_path)
    policy = policies.load(tmp_path)
    policy.reset(seed=0)
    first = policy.act_rows([{}] * 50)
    policy.reset(seed=0)
    assert repr(policy.act_rows([{}] * 50)) == repr(first)
    assert all(map(make_action_space().contains, first))
    assert 10 < sum(action["attack"] for action in first) < 40
    with pytest.raises(CheckpointError, match="not ROCKET-2"):
        Rocket2Policy.load(tmp_path)
