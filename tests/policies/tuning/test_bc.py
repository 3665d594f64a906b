import json
import shutil
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import policies
from envwrappers.codec import encode_action
from envwrappers.demos import DemoWarning, find_demos
from policies import BCPolicy, BCSettings, CheckpointError, GAILPolicy, VPTPolicy, train_bc
from policies.bc.train import reading_order, usual_epochs
from policies.vpt.loading import load_network
from tests.policies.tuning.harness import interrupt_second_round
from tests.policies.tuning.lamps import play


def test_it_learns_a_trivial_task_and_its_checkpoint_stands_alone(demos, base, tmp_path):
    own_base = shutil.copytree(base, tmp_path / "base")
    settings = BCSettings(own_base, epochs=25, lanes=4, chunk_steps=5, learning_rate=0.03)
    checkpoint = train_bc(demos, tmp_path / "run", settings)
    shutil.rmtree(own_base)
    policies.load(checkpoint).save(tmp_path / "copy")
    policy = policies.load(tmp_path / "copy")
    outcomes, steps = play(policy)
    assert type(policy) is BCPolicy and outcomes.count("success") >= 16 and steps < 7
    assert "success" not in play(VPTPolicy.load(base), episodes=3)[0]
    assert not (tmp_path / "run/frames").exists()
    with pytest.raises(CheckpointError, match="not a gail policy"):
        GAILPolicy.load(checkpoint)


def test_an_untuned_vpt_never_passes_for_bc(base):
    with pytest.raises(CheckpointError, match="not a bc policy"):
        BCPolicy.load(base)
    with pytest.raises(CheckpointError, match="crossview train bc"):
        policies.load("bc")


def test_a_temperature_that_is_no_number_is_named(base):
    with pytest.raises(ValueError, match=r"temperature must be .* not '0,5'"):
        policies.load(base, temperature="0,5")


def test_chunks_give_the_loss_of_whole_demonstrations_each_from_a_fresh_memory(
    demos, base, tmp_path
):
    settings = BCSettings(base, limit=5, epochs=1, lanes=2, chunk_steps=2, learning_rate=1e-12)
    train_bc(demos, tmp_path, settings)
    network, losses = load_network(base), []
    for demo in find_demos(demos)[:5]:
        steps = list(demo.steps())
        frames = torch.from_numpy(network.resize(np.stack([step.frame for step in steps])))
        with torch.no_grad():
            buttons_logp, camera_logp = network.log_probs(network(frames[None])[0][0])
        for t, (buttons, camera) in enumerate(encode_action(step.action) for step in steps):
            losses.append(-buttons_logp[t, buttons] - (camera != 60) * camera_logp[t, camera])
    logged = json.loads((tmp_path / "log.jsonl").read_text())
    assert logged["loss"] == pytest.approx(np.mean(losses), abs=1e-5)


@given(st.lists(st.integers(0, 70), min_size=1, max_size=8), *[st.integers(1, 5)] * 3)
def test_each_epoch_reads_every_step_once_and_lanes_never_skip(lengths, epochs, lanes, chunk):
    updates = list(
        reading_order(lengths, BCSettings(epochs=epochs, lanes=lanes, chunk_steps=chunk))
    )
    read = Counter(place[:2] for places in updates for place in places if place)
    assert read == {(d, s): epochs for d, n in enumerate(lengths) for s in range(0, n, chunk)}
    for lane in zip(*updates, strict=True):
        for before, place in zip((None, *lane), lane, strict=False):
            assert not place or place.first or before[:2] == (place.demo, place.start - chunk)
    if np.count_nonzero(lengths) >= lanes:
        assert all(x.first == (x.start == 0) for places in updates for x in places if x)


def test_one_demonstration_fills_the_lanes_with_different_stretches():
    first, *_ = reading_order([64], BCSettings(epochs=1, lanes=4))
    assert sorted(first) == [(0, start, True) for start in (0, 16, 32, 48)]


@pytest.mark.parametrize(("steps", "epochs"), [(0, 32), (150, 32), (8000, 16), (10**9, 4)])
def test_fewer_steps_get_more_epochs(steps, epochs):
    assert usual_epochs([SimpleNamespace(actions=lambda on_problem: range(steps))]) == epochs


def test_a_resumed_run_equals_an_unbroken_one(demos, base, tmp_path, monkeypatch):
    interrupt_second_round(monkeypatch)
    # A round ends in the middle of a demonstration, so the memory must be saved too.
    settings = BCSettings(base, limit=4, epochs=2, lanes=2, chunk_steps=2, updates_per_round=4)
    with pytest.raises(KeyboardInterrupt):
        train_bc(demos, tmp_path / "broken", settings)
    (tmp_path / "broken/frames/1/rows.npy").write_bytes(b"cut short")
    moved = shutil.copytree(demos, tmp_path / "moved")
    hashes = [
        BCPolicy.load(train_bc(moved, tmp_path / name, settings)).checkpoint_sha256
        for name in ("broken", "unbroken", "broken")
    ]
    assert len(set(hashes)) == 1
    with pytest.raises(ValueError, match="epochs was 2, not 3"):
        train_bc(moved, tmp_path / "broken", replace(settings, epochs=3))
    find_demos(moved)[0].delete()
    with pytest.raises(ValueError, match="demonstrations_digest was"):
        train_bc(moved, tmp_path / "broken", settings)


def test_a_ruined_demonstration_is_named_and_the_rest_are_used(demos, base, tmp_path):
    folder = shutil.copytree(demos, tmp_path / "demos")
    ruined = find_demos(folder)[0].video
    ruined.write_bytes(b"")
    with pytest.warns(DemoWarning, match=ruined.name):
        train_bc(folder, tmp_path / "run", BCSettings(base, limit=2, epochs=1))
    with pytest.warns(DemoWarning), pytest.raises(ValueError, match="no readable step"):
        train_bc(folder, tmp_path / "none", BCSettings(base, limit=1))
    with pytest.raises(CheckpointError, match="not finished a round"):
        policies.load(tmp_path / "none")


@pytest.mark.parametrize(
    "mistake",
    [{"limit": 0}, {"epochs": 1.5}, {"learning_rate": np.nan}, {"seed": -1}, {"null_actions": ""}],
)
def test_bad_settings_are_named(mistake):
    with pytest.raises(ValueError, match=next(iter(mistake))):
        BCSettings(**mistake)
