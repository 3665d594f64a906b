import errno
import hashlib
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy

import policies
from envwrappers.actions import BUTTONS
from envwrappers.demos import find_demos
from policies import CheckpointError, SBCPolicy, SBCSettings, VPTEncoder
from policies.sbc import bundle, saving
from policies.vpt.loading import save_network
from tests.forks import killed_before_each_move
from tests.policies.sbc.harness import NEVER, frames_of, in_order, names, play, write_demo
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
    assert (again.settings, again.thresholds) == (policy.settings, policy.thresholds)
    assert names(again) == names(policy)
    np.testing.assert_array_equal([x.frame for x in again.demos[1].steps()], frames_of("b"))


def test_a_policy_names_no_absolute_path_and_moves_with_its_recordings(demos, encoder, tmp_path):
    (project := tmp_path / "project").mkdir()
    policy = SBCPolicy.from_demos(demos.rename(project / "demos"), encoder)
    policy.save(project / "runs/agent", recordings=False)
    for file in (project / "runs/agent").glob("[!.]*"):
        assert str(tmp_path.parent).encode() not in file.read_bytes()
    moved = project.rename(tmp_path / "moved")
    assert policies.load(moved / "runs/agent").demos == find_demos(moved / "demos")
    assert [file.name for file in moved.rglob("a.mp4")] == ["a.mp4"]


def test_a_policy_carries_what_it_indexed_and_no_more(saved, demos):
    policy = policies.load(saved)
    assert policy.demos == find_demos(demos)[:2] and len(find_demos(saved.parent)) == 3
    find_demos(demos)[0].delete()
    write_demo(demos / "a", frames_of("changed", 3))
    policy = policies.load(saved)
    np.testing.assert_array_equal(list(policy.demos[0].frames()), frames_of("a"))
    policy.add_demos(demos, limit=1)
    policy.remove_demos("b")
    policy.save(saved)
    (carried,) = saved.rglob("*.mp4")
    assert names(policy) == ["a"] and carried.read_bytes() == (demos / "a.mp4").read_bytes()


def test_from_another_disk_recordings_are_copied_up_to_a_limit(
    demos, encoder, tmp_path, monkeypatch, capsys
):
    def refuse(*_):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    monkeypatch.setattr(os, "link", refuse)
    monkeypatch.setattr(bundle, "MAX_COPIED_BYTES", (demos / "b.mp4").stat().st_size)
    SBCPolicy.from_demos(demos, encoder, limit=2).save(tmp_path / "saved")
    assert "1 of the recordings are too much" in capsys.readouterr().err
    first, second = policies.load(tmp_path / "saved").demos
    assert first.video.is_relative_to(tmp_path / "saved") and second.video == demos / "b.mp4"


def test_a_zeroed_stretch_anywhere_is_named(saved):
    whole = (file := saved / "model.safetensors").read_bytes()
    for start in range(0, len(whole), 256):
        if any(whole[start : start + 256]):
            file.write_bytes((whole[:start] + bytes(256) + whole[start + 256 :])[: len(whole)])
            with pytest.raises(CheckpointError, match=r"model\.safetensors: it is (not|damaged)"):
                policies.load(saved)


def test_a_policy_with_absolute_paths_and_no_checksum_opens_and_grows(demos, encoder, tmp_path):
    """As the first release wrote it."""
    (folder := tmp_path / "old").mkdir()
    demo = {"name": "a", "video": f"{demos}/a.mp4", "actions_file": f"{demos}/a.jsonl"}
    fingerprint = find_demos(demos)[0].sampled_fingerprint
    entries = [{"demo": demo, "fingerprint": fingerprint, "rows": 5, "problems": []}]
    contents = json.dumps({"encoder_identity": encoder.identity, "entries": entries})
    tensors = {
        "latents": encoder.encode(frames_of("a")).astype(np.float16),
        "buttons": np.zeros((5, len(BUTTONS)), np.uint8),
        "camera": np.ones((5, 2), np.float32),
        "frames": np.arange(5),
    }
    notes = {"format_version": "1", "contents": contents}
    safetensors.numpy.save_file(tensors, folder / "model.safetensors", notes)
    config = {"format_version": 1, "policy": "sbc", "settings": {}, "thresholds": vars(NEVER)}
    digest = hashlib.sha256(f"{encoder.identity} {fingerprint}".encode()).hexdigest()
    config |= {"encoder": encoder.source, "precision": "float32", "contents_sha256": digest}
    (folder / "config.json").write_text(json.dumps(config))
    policy = policies.load(folder)
    assert policy.demos == find_demos(demos)[:1] and play(policy, frames_of("a")) == in_order("a")
    policy.save(tmp_path / "new")
    assert len(list((tmp_path / "new").rglob("a.mp4"))) == 1
    policy.add_demos(demos.rename(tmp_path / "moved"))
    assert names(policy) == ["a", "b", "c"]


def test_saves_that_meet_leave_one_whole_policy(saved, demos, encoder):
    rivals = [SBCPolicy.from_demos(demos, encoder, limit=limit) for limit in (1, 3)]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda policy: policy.save(saved), rivals * 5))
    assert len(policies.load(saved).demos) == len(list(saved.rglob("*.mp4")))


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


@pytest.mark.parametrize("layout", ["ours", "OpenAI's", "the hub's"])
def test_an_encoder_that_moves_or_trains_on_is_carried_as_it_was(demos, tmp_path, layout):
    (source := tmp_path / "encoder").mkdir()
    if layout == "ours":
        save_network(tiny.network(replace(tiny.SETTINGS, image_size=(20, 9))), source)
    elif layout == "OpenAI's":
        tiny.write_weights(source / "a.weights")
    else:
        tiny.write_hub(source)
    SBCPolicy.from_demos(demos, source, limit=1).save(saved := tmp_path / "saved")
    save_network(tiny.network(), source)
    moved = saved.rename(tmp_path / "moved")
    policies.load(moved).save(moved)
    assert play(policies.load(moved), frames_of("a")) == in_order("a")
    shutil.rmtree(moved / ".encoder")
    with pytest.raises(CheckpointError, match="if that has moved, pass it as encoder="):
        policies.load(moved)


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
    del notes["checksum"]  # It would be the first to notice.
    edit(tensors, notes)
    safetensors.numpy.save_file(tensors, file, notes or None)
    with pytest.raises(CheckpointError, match=rf"model\.safetensors: {cause}"):
        policies.load(saved)


def test_a_killed_save_leaves_the_old_policy_or_the_new(saved, demos, encoder):
    old, new = (SBCPolicy.from_demos(demos, encoder, limit=limit) for limit in (2, 3))

    def save_over_the_old(_):
        old.save(saved)
        assert {file.name for file in saved.iterdir()} == set(saving.PARTS)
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
