"""Every training resumes after any fault, and runs in mixed precision."""

import contextlib
import os
import shutil

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from policies import CheckpointError, checkpoints
from policies.rocket2 import PRESETS
from policies.rocket2.network import Rocket2Network
from policies.rocket2.policy import save_network
from policies.training.runs import Run
from tests.faults import kill_midway
from tests.policies.training import trainings
from tests.policies.training.trainings import assert_same_run, read_log, read_state, rounds_logged
from tests.policies.tuning.harness import interrupt_second_round

LOSSES = {"loss", "cloning", "consistency", "visibility", "discriminator_loss"}
every_training = pytest.mark.parametrize("training", trainings.TRAININGS)
# The two networks that learn from clips write their files through the same code.
every_loop = pytest.mark.parametrize(
    "training", [x for x in trainings.TRAININGS if x is not trainings.paper_on_clips]
)


def curves(run):
    """Return the losses and scores that TensorBoard shows."""
    if not (run / "tensorboard").exists():
        return {}
    events = EventAccumulator(str(run / "tensorboard")).Reload()
    tags = [tag for tag in events.Tags()["scalars"] if not tag.startswith("throughput")]
    return {tag: [(x.step, x.value) for x in events.Scalars(tag)] for tag in tags}


@every_loop
def test_killed_while_caching_and_while_saving_it_ends_as_if_unbroken(
    training, data, unbroken, tmp_path
):
    out = tmp_path / "run"
    for moment in ("caching", "saving"):
        arguments = [training.__name__, data, out, moment]
        kill_midway(trainings.hang_before_a_move, arguments, (tmp_path / moment).exists)
        assert list(out.rglob("*.partial"))
        if moment == "caching":
            with pytest.raises(CheckpointError, match="not finished a round"):
                checkpoints.require_trained(checkpoints.locate(out))
    assert rounds_logged(out) == 1
    training(data, out)
    assert_same_run(out, unbroken(training))
    assert curves(out) == curves(unbroken(training))


@every_loop
def test_a_full_disk_is_explained_and_costs_only_the_round(training, data, unbroken, disk):
    out, open_folder, finish_round = disk.folder / "run", Run.__init__, Run.finish_round

    def fill_once_open(*arguments):
        open_folder(*arguments)
        full.enter_context(disk.with_room_for(8192))

    def fill_in_the_second_round(run, record):
        if run.log:
            full.enter_context(disk.with_room_for(8192))
        return finish_round(run, record)

    for method, fill in ("__init__", fill_once_open), ("finish_round", fill_in_the_second_round):
        with contextlib.ExitStack() as full, pytest.MonkeyPatch.context() as patch:
            patch.setattr(Run, method, fill)
            with pytest.raises(OSError, match=f"No space left.*{out}"):
                training(data, out)
        assert not list(out.rglob("*.partial"))
    assert rounds_logged(out) == 1
    training(data, out)
    assert_same_run(out, unbroken(training))
    assert curves(out) == curves(unbroken(training))


@pytest.mark.parametrize("training", [trainings.rocket1, trainings.nano_on_clips, trainings.gail])
def test_a_cache_that_was_cut_short_is_made_again(training, data, unbroken, tmp_path, monkeypatch):
    interrupt_second_round(monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        training(data, tmp_path)
    cached = sorted(tmp_path.rglob("*.npy"))
    os.truncate(cached[0], 0)
    os.truncate(cached[-1], cached[-1].stat().st_size - 1)
    training(data, tmp_path)
    assert_same_run(tmp_path, unbroken(training))


@every_training
def test_a_finished_run_opens_though_settings_have_come_and_gone(
    training, data, unbroken, tmp_path
):
    out = shutil.copytree(unbroken(training), tmp_path / "run")
    state = read_state(out)
    del state["settings"]["seed"]
    state["settings"]["gone"] = 0.5
    torch.save(state, out / "state.pt")
    (weights := out / "policy/model.safetensors").unlink()
    with pytest.raises(ValueError, match="precision was float32, not bfloat16"):
        training(data, out, precision="bfloat16")
    training(data, out)
    assert weights.read_bytes() == (unbroken(training) / weights.relative_to(out)).read_bytes()
    assert checkpoints.read_config(out / "policy")["training"]["gone"] == 0.5


needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no GPU.")


@every_training
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_mixed_precision_resumes_and_stays_near_float32(
    training, device, data, unbroken, tmp_path, monkeypatch
):
    interrupt_second_round(monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        training(data, tmp_path, device, precision="bfloat16")
    training(data, tmp_path, device, precision="bfloat16")
    mixed, plain = read_log(tmp_path), read_log(unbroken(training))
    assert mixed != plain and len(mixed) == 2
    for name in LOSSES & plain[0].keys():
        assert mixed[0][name] == pytest.approx(plain[0][name], rel=0.1), name
    weights = checkpoints.read_tensors(tmp_path / "policy/model.safetensors")
    assert {x.dtype for x in weights.values()} <= {torch.float32, torch.int64}


@pytest.mark.parametrize("training", [trainings.rocket2, trainings.nano_on_clips])
def test_a_run_that_has_learned_nothing_is_no_start(training, data, tmp_path):
    save_network(Rocket2Network(PRESETS["nano"]), tmp_path / "start", training={"rounds_done": 0})
    with pytest.raises(CheckpointError, match="not finished a round"):
        training(data, tmp_path / "run", checkpoint=str(tmp_path / "start"))


@pytest.mark.parametrize("training", [trainings.rocket1, trainings.bc, trainings.cave])
def test_a_run_that_diverges_says_so_and_saves_no_ruined_weights(training, data, tmp_path):
    with pytest.raises(ValueError, match="diverged"):
        training(data, tmp_path, learning_rate=1e30)
    assert all(x.isfinite().all() for x in read_state(tmp_path)["learner"]["network"].values())


@every_training
def test_an_unknown_precision_leaves_no_run(training, data, tmp_path):
    with pytest.raises(ValueError, match="Unknown precision"):
        training(data, tmp_path / "run", precision="int8")
    assert not (tmp_path / "run").exists()
