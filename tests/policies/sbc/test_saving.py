import json
import shutil

import numpy as np
import pytest
import safetensors.numpy

import policies
from policies import CheckpointError, SBCPolicy, SBCSettings, VPTEncoder
from policies.vpt.loading import save_network
from tests.forks import killed_before_each_move
from tests.policies.sbc.harness import frames_of, in_order, names, play
from tests.policies.test_checkpoints import edit_config
from tests.policies.vpt import tiny


@pytest.fixture
def saved(demos, encoder, tmp_path):
    SBCPolicy.from_demos(demos, encoder, limit=2).save(tmp_path / "saved")
    return tmp_path / "saved"


def test_a_saved_policy_plays_the_same_without_its_demonstrations(demos, encoder, cache, tmp_path):
    policy = SBCPolicy.from_demos(demos, encoder, SBCSettings(warmup_steps=2))
    policy.save(str(tmp_path / "saved"))
    for folder in (demos, cache):
        shutil.rmtree(folder)
    again = policies.load((tmp_path / "saved").rename(tmp_path / "moved"))
    for each in (policy, again):
        play(each, frames_of("unseen", 20))
    assert type(again) is SBCPolicy and again.trace == policy.trace
    for attribute in ("settings", "thresholds", "demos"):
        assert getattr(again, attribute) == getattr(policy, attribute)


def test_a_loaded_policy_grows_and_is_saved_over_itself_while_another_plays(
    saved, demos, cache, encoded
):
    shutil.rmtree(cache)
    encoded.clear()
    playing, growing = SBCPolicy.load(saved), SBCPolicy.load(saved)
    growing.add_demos(demos)
    assert encoded == ["c"] and growing.checkpoint_sha256 is None
    growing.save(saved)
    grown = SBCPolicy.load(saved)
    assert names(grown) == ["a", "b", "c"] and play(playing, frames_of("a")) == in_order("a")
    assert len({None, playing.checkpoint_sha256, grown.checkpoint_sha256}) == 3


def test_whoever_can_read_the_config_can_read_the_latents(saved):
    assert (saved / "model.safetensors").stat().st_mode == (saved / "config.json").stat().st_mode


def test_another_encoder_is_refused(saved):
    for other in ({"encoder": VPTEncoder(tiny.network())}, {"precision": "bfloat16"}):
        with pytest.raises(CheckpointError, match="its latents come from encoder"):
            policies.load(saved, **other)


def test_an_encoder_that_moved_or_was_trained_since_is_noticed(demos, encoder, tmp_path):
    source, saved = shutil.copytree(encoder.source, tmp_path / "encoder"), tmp_path / "saved"
    SBCPolicy.from_demos(demos, source).save(saved)
    moved = source.rename(tmp_path / "moved")
    with pytest.raises(CheckpointError, match="if that has moved, pass it as encoder="):
        policies.load(saved)
    save_network(tiny.network(), source)
    with pytest.raises(CheckpointError, match="its latents come from encoder"):
        policies.load(saved)
    assert play(policies.load(saved, encoder=moved), frames_of("a")) == in_order("a")


def test_the_encoders_precision_is_remembered(demos, encoder, tmp_path):
    rough = VPTEncoder.load(encoder.source, precision="int8")
    SBCPolicy.from_demos(demos, rough, limit=1).save(tmp_path / "saved")
    assert policies.load(tmp_path / "saved").encoder.identity == rough.identity


def test_an_encoder_from_memory_is_asked_for(demos, tmp_path):
    with pytest.warns(UserWarning, match="made in memory"):
        SBCPolicy.from_demos(demos, VPTEncoder(tiny.network()), limit=1).save(tmp_path / "saved")
    with pytest.raises(CheckpointError, match="Pass it as encoder="):
        policies.load(tmp_path / "saved")


@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
def test_a_missing_or_truncated_file_is_named(saved, name):
    whole = (saved / name).read_bytes()
    for content in (whole[:-9], whole[:20], b"", b"<html>" * 9):
        (saved / name).write_bytes(content)
        with pytest.raises(CheckpointError, match=f"{name}: it is not"):
            policies.load(saved)
    (saved / name).unlink()
    with pytest.raises(CheckpointError, match=f"{name}: the file is missing"):
        policies.load(saved)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda c: c.update(format_version=2), "format version is 2"),
        (lambda c: c.pop("thresholds"), "thresholds"),
        (lambda c: c["thresholds"].update(patience_steps=0), "patience_steps"),
        (lambda c: c["thresholds"].update(hard_distance="far"), "hard_distance"),
        (lambda c: c["settings"].update(warm_up=3), "warm_up"),
    ],
)
def test_a_damaged_or_later_config_is_named(saved, edit, cause):
    edit_config(saved, edit)
    with pytest.raises(CheckpointError, match=rf"config\.json.*{cause}"):
        policies.load(saved)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda _, notes: notes.update(format_version="2"), "its format version is 2"),
        (lambda _, notes: notes.update(contents="[]"), "it is not a whole"),
        (lambda _, notes: notes.clear(), "it is not a whole"),
        (lambda t, _: t.pop("camera"), "it is not a whole.*camera"),
        (lambda t, _: t.pop("latents"), "it is not a whole.*latents"),
        (lambda t, _: t.update(frames=t["frames"][1:]), "it is not a whole.*frames"),
        (lambda t, _: t.update(latents=t["latents"][1:]), "it is not a whole.*44 rows"),
        (lambda t, _: t.update(latents=t["latents"].astype(np.float32)), "it is not.*float16"),
        (lambda t, _: t.update(latents=t["latents"][:, 1:].copy()), r"its latents are \(45, 15\)"),
    ],
)
def test_a_damaged_or_later_table_is_named(saved, edit, cause):
    file = saved / "model.safetensors"
    with safetensors.safe_open(file, "numpy") as stored:
        notes = stored.metadata()
    tensors = safetensors.numpy.load(file.read_bytes())
    edit(tensors, notes)
    safetensors.numpy.save_file(tensors, file, notes or None)
    with pytest.raises(CheckpointError, match=rf"model\.safetensors: {cause}"):
        policies.load(saved)


def test_a_killed_save_leaves_the_old_policy_or_the_new(saved, demos, encoder):
    old, new = (SBCPolicy.from_demos(demos, encoder, limit=limit) for limit in (2, 3))

    def save_over_the_old(_):
        old.save(saved)
        assert {file.name for file in saved.iterdir()} == {"config.json", "model.safetensors"}
        return lambda: new.save(saved)

    found = [len(names(policies.load(saved))) for _ in killed_before_each_move(save_over_the_old)]
    assert found == [2, 2, 2, 3]


def test_files_of_two_saves_are_noticed_and_the_save_can_be_repeated(saved, demos, encoder):
    grown, config = SBCPolicy.from_demos(demos, encoder), saved / "config.json"
    old_config = config.read_bytes()
    grown.save(saved)
    config.write_bytes(old_config)
    with pytest.raises(CheckpointError, match="come from different saves"):
        policies.load(saved)
    config.unlink()
    grown.save(saved)
    assert names(policies.load(saved)) == ["a", "b", "c"]


def test_thresholds_edited_on_windows_are_used(saved):
    config = json.loads((saved / "config.json").read_text())
    config["thresholds"]["longest_follow_steps"] = 77
    text = json.dumps(config, indent=2).replace("\n", "\r\n")
    (saved / "config.json").write_bytes(text.encode("utf-8-sig"))
    assert policies.load(saved).thresholds.longest_follow_steps == 77


@pytest.mark.parametrize(
    "write",
    [
        lambda folder: save_network(tiny.network(), folder),
        lambda folder: (tiny.write_hub(folder) / "config.json").unlink(),
        lambda folder: tiny.write_weights(folder / "a.weights"),
        lambda folder: (folder / "state.pt").touch(),
    ],
    ids=["ours", "bare weights", "OpenAI's", "a training run"],
)
def test_no_other_checkpoint_is_overwritten_or_hidden(saved, tmp_path, write):
    (folder := tmp_path / "other").mkdir()
    write(folder)
    before = {file: file.read_bytes() for file in folder.iterdir()}
    with pytest.raises(ValueError, match="Choose another folder"):
        policies.load(saved).save(folder)
    assert {file: file.read_bytes() for file in folder.iterdir()} == before


def test_what_is_no_sbc_policy_is_refused(encoder):
    with pytest.raises(CheckpointError, match="crossview index FOLDER"):
        policies.load("sbc")
    with pytest.raises(CheckpointError, match="not an S-BC policy"):
        SBCPolicy.load(encoder.source)
