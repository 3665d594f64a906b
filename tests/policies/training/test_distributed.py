"""Two processes on the CPU against one."""

import contextlib
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._pytree import tree_flatten_with_path

from crossview.cli import main
from policies.training.distributed import PeerFailed, ProcessGroup, process_group
from tests.policies.training import processes, trainings
from tests.policies.training.processes import in_processes
from tests.policies.training.trainings import read_log, read_state
from tests.policies.tuning.harness import interrupt_second_round


def assert_same_within_rounding(run, other, error=1e-4):
    """Adam steps alike for any size of gradient, so its moments are compared as well."""
    ours, theirs = (dict(tree_flatten_with_path(read_state(x)["learner"])[0]) for x in (run, other))
    assert ours.keys() == theirs.keys()
    for part in {path[0] for path in ours}:  # The weights, the optimisers' moments, BC's memory.
        paths = [x for x in ours if x[0] == part and torch.is_tensor(ours[x]) and ours[x].ndim]
        a, b = (torch.cat([each[x].flatten() for x in paths]) for each in (ours, theirs))
        assert (a - b).norm() < (error if part.key == "optimisers" else error / 10) * b.norm(), part
    assert read_log(run) == [pytest.approx(record, rel=error) for record in read_log(other)]


@pytest.fixture(scope="module")
def by_two(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("group")
    with pytest.MonkeyPatch.context() as patch:
        interrupt_second_round(patch)
        with pytest.raises(KeyboardInterrupt):
            trainings.bc(data, folder / "begun alone")
    changed = in_processes(processes.train_each, data, folder)
    assert all(isinstance(each, set) for each in changed), changed
    return folder, changed


@pytest.fixture
def launched(monkeypatch):
    for name, value in {"RANK": 0, "LOCAL_RANK": 0, "WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2}.items():
        monkeypatch.setenv(name, str(value))


@pytest.mark.parametrize("training", trainings.DISTRIBUTED)
def test_two_processes_learn_what_one_does(training, by_two, unbroken):
    # On flat pictures, torch's own batch norm is twenty times as far from float64 as the group's.
    error = 5e-3 if training in (trainings.rocket2, trainings.nano_on_clips) else 1e-4
    assert_same_within_rounding(by_two[0] / training.__name__, unbroken(training), error)


def test_batch_norm_over_uneven_shares_is_that_of_the_whole_batch():
    images, upstream = 3 * torch.randn(2, 5, 2, 3, 4, generator=torch.manual_seed(0)) + 1
    outputs, slopes, *others = zip(
        *in_processes(processes.normalise, images.numpy(), upstream.numpy()), strict=True
    )
    layer, images = torch.nn.BatchNorm2d(2).double(), images.double().requires_grad_()
    (output := layer(images)).backward(upstream.double())
    np.testing.assert_allclose(np.concatenate(outputs), output.detach(), atol=1e-5)
    np.testing.assert_allclose(np.concatenate(slopes), images.grad, atol=1e-5)
    expected = (layer.weight.grad, layer.running_mean, layer.running_var)
    for by_process, wanted in zip(others, expected, strict=True):
        np.testing.assert_allclose(by_process, [wanted.numpy()] * 2, rtol=1e-4)


def test_only_the_main_process_writes(by_two):
    by_main, by_other = by_two[1]
    assert "state.pt.partial" in by_main and not by_other


def test_two_resume_what_one_began(by_two, unbroken):
    assert_same_within_rounding(by_two[0] / "begun alone", unbroken(trainings.bc))


def test_a_killed_process_ends_the_group_and_one_resumes_its_run(data, unbroken, tmp_path):
    main_process, killed = in_processes(processes.lose_the_second_process, data, tmp_path)
    assert isinstance(main_process, PeerFailed) and killed is None
    assert len(read_log(tmp_path)) == 1
    trainings.bc(data, tmp_path)
    assert_same_within_rounding(tmp_path, unbroken(trainings.bc))


def test_every_process_is_told_why_the_main_process_failed(data, disk):
    with disk.with_room_for(4096):
        errors = in_processes(trainings.bc, data, disk.folder)
    assert all("No space left" in str(error) for error in errors), errors


def test_torchrun_runs_the_command(data, unbroken, tmp_path):
    launch = (
        f"--standalone --local-addr {processes.LOOPBACK} --nproc-per-node 2 -m crossview train bc"
    )
    flags = [f"--{name}={value}" for name, value in trainings.BC.items()]
    flags += [data / "demos", "--base", data / "base", "--out", tmp_path]
    ended = subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", *launch.split(), *flags],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert ended.returncode == 0, ended.stderr
    assert ended.stdout.count("Saved") == ended.stderr.count("round 2 ") == 1
    assert_same_within_rounding(tmp_path, unbroken(trainings.bc))


@pytest.mark.parametrize("training", trainings.SINGLE_PROCESS)
def test_the_other_trainings_refuse_a_group(training, data, tmp_path, launched):
    with pytest.raises(ValueError, match="trains in one process, and 2 were started"):
        training(data, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_only_a_group_needs_accelerate(data, unbroken, tmp_path, monkeypatch, launched):
    monkeypatch.setitem(sys.modules, "accelerate", None)
    with pytest.raises(SystemExit, match=r"pip install 'crossview\[accelerate\]'"):
        main(["train", "bc", str(data / "demos"), "--out", str(tmp_path)])
    monkeypatch.setenv("WORLD_SIZE", "1")
    trainings.bc(data, tmp_path)
    trainings.assert_same_run(tmp_path, unbroken(trainings.bc))


@pytest.mark.parametrize(
    ("device", "cause"), [("cuda:0", "cuda for a GPU each"), ("cuda", "this machine has 1")]
)
def test_processes_cannot_share_a_gpu(device, cause, monkeypatch, launched):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with pytest.raises(ValueError, match=cause), process_group(device):
        pass


@pytest.mark.parametrize(
    ("training", "cause"),
    [
        (trainings.rocket2, "3 clips. Start fewer, or raise images_per_update"),
        (trainings.nano_on_clips, "3 clips in a pass"),
        (trainings.paper_on_clips, "2 passes"),
        (trainings.bc, "3 lanes"),
    ],
)
def test_a_batch_too_small_to_share_is_refused(training, cause, data, tmp_path, monkeypatch):
    class FirstOfFour(ProcessGroup):
        def gather(self, value):
            return [value]

    group = contextlib.nullcontext((FirstOfFour(0, 4), torch.device("cpu")))
    for module in ("rocket2.training.train", "rocket2.training.clips.train", "bc.train"):
        monkeypatch.setattr(f"policies.{module}.process_group", lambda _: group)
    with pytest.raises(ValueError, match=f"4 processes cannot share {cause}"):
        training(data, tmp_path / "run")
    assert not (tmp_path / "run").exists()


@given(st.integers(0, 200), st.integers(1, 20))
def test_shares_are_even_and_hold_each_row_once(count, size):
    shares = [range(count)[ProcessGroup(rank, size).shard(count)] for rank in range(size)]
    assert [row for share in shares for row in share] == list(range(count))
    assert max(map(len, shares)) - min(map(len, shares)) <= 1
