"""The index folder, which spares encoding a demonstration twice."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from envwrappers.demos import DemoWarning
from policies import SBCPolicy, SBCSettings, VPTEncoder
from policies.sbc import store
from tests.envwrappers.demos.harness import basalt_line, peak_bytes, turning_lines
from tests.policies.sbc.harness import (
    NEVER,
    CornerEncoder,
    frames_of,
    in_order,
    names,
    play,
    write_demo,
)
from tests.policies.vpt import tiny


def test_an_interrupted_build_resumes_at_the_demonstration_that_it_was_in(
    demos, encoder, encoded, tmp_path, capsys
):
    def interrupt(_, inputs):
        if inputs[0].shape[1] == 8:  # The second chunk of b.
            raise KeyboardInterrupt

    with encoder.network.register_forward_pre_hook(interrupt), pytest.raises(KeyboardInterrupt):
        SBCPolicy.from_demos(demos, encoder)
    resumed = SBCPolicy.from_demos(demos, encoder)
    assert encoded == ["a", "b", "b", "c"]
    assert "Indexing demonstrations: 3/3" in capsys.readouterr().err
    unbroken = SBCPolicy.from_demos(demos, encoder, index=tmp_path / "another")
    np.testing.assert_array_equal(resumed.latents, unbroken.latents)
    assert encoded[4:] == ["a", "b", "c"] and resumed.thresholds == unbroken.thresholds


def test_moved_and_renamed_recordings_are_not_encoded_again(demos, encoder, encoded):
    files = sorted(demos.iterdir())
    SBCPolicy.from_demos(demos, encoder)
    assert sorted(demos.iterdir()) == files
    moved = demos.rename(demos.with_name("moved"))
    for suffix in (".mp4", ".jsonl"):
        (moved / f"a{suffix}").rename(moved / f"é z{suffix}")
    policy = SBCPolicy.from_demos(moved, encoder)
    assert encoded == ["a", "b", "c"] and policy.demos[-1].video == moved / "é z.mp4"
    assert play(policy, frames_of("a")) == in_order("é z", 5)


def test_an_edit_in_the_middle_that_keeps_the_size_and_date_is_encoded(demos, encoder):
    lines = [basalt_line(tick, ["w"]) | {"stats": {"pad": "x" * 500_000}} for tick in range(7)]
    write_demo(demos / "c", frames_of("c"), lines)
    grown, file = SBCPolicy.from_demos(demos, encoder), demos / "c.jsonl"
    before, texts = file.stat(), file.read_bytes().splitlines(keepends=True)
    texts[3] = texts[3].replace(b"keyboard.w", b"keyboard.s")
    file.write_bytes(b"".join(texts))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    grown.add_demos(demos)
    for policy in (grown, SBCPolicy.from_demos(demos, encoder)):
        actions = [policy.act(tiny.observation(frame)) for frame in frames_of("c")]
        assert [action["back"] for action in actions] == [0, 0, 0, 1, 0, 0, 0]


def test_rows_that_other_code_made_are_encoded_again(demos, encoder, encoded, monkeypatch):
    SBCPolicy.from_demos(demos, encoder, limit=1)
    monkeypatch.setattr(store, "code_digest", lambda *_: "another release")
    SBCPolicy.from_demos(demos, encoder, limit=1)
    assert encoded == ["a", "a"]


def test_the_cache_drops_what_was_used_longest_ago_and_nothing_else(tmp_path, encoded, monkeypatch):
    index = tmp_path / "index"
    (own_file := index / "v1-mine/0123456789abcdef.safetensors").parent.mkdir(parents=True)
    own_file.write_bytes(bytes(99_999))
    for name in "xyz":
        write_demo(tmp_path / "demos" / name / name, frames_of(name, 10))

    def build(name=""):
        return SBCPolicy.from_demos(tmp_path / "demos" / name, CornerEncoder(), index=index)

    monkeypatch.setenv("CROSSVIEW_SBC_CACHE_GB", "50e-6")  # Each has 20 kB of latents.
    for name in "xyxzxy":
        build(name)
    assert encoded == ["x", "y", "z", "y"] and len(list(index.glob("*/*"))) == 1 + 2
    monkeypatch.setenv("CROSSVIEW_SBC_CACHE_GB", "0")
    assert names(build()) == names(build()) and encoded[4:] == ["z/z"] and own_file.exists()
    monkeypatch.setenv("CROSSVIEW_SBC_CACHE_GB", "lots")
    with pytest.raises(ValueError, match="CROSSVIEW_SBC_CACHE_GB is a number"):
        build()


def test_two_encoders_keep_their_latents_apart(demos, encoder, encoded):
    encoders = (encoder, VPTEncoder(tiny.network()), encoder.source)
    first, second, again = (SBCPolicy.from_demos(demos, x, limit=1) for x in encoders)
    assert encoded == ["a", "a"]
    assert (first.latents == again.latents).all() and (first.latents != second.latents).any()


def test_builds_that_start_together_share_the_work(demos, encoded):
    with ThreadPoolExecutor(2) as pool:
        built = list(pool.map(SBCPolicy.from_demos, [demos] * 2, [CornerEncoder()] * 2))
    assert encoded == ["a", "b", "c"] == names(built[0]) == names(built[1])


def test_a_damaged_or_deleted_cache_is_encoded_again(demos, encoder, encoded, cache):
    first = SBCPolicy.from_demos(demos, encoder)
    cut, deleted, altered = cache.rglob("*.safetensors")
    cut.write_bytes(cut.read_bytes()[:-1])
    deleted.unlink()
    altered.write_bytes(altered.read_bytes()[:-1] + b"\1")
    np.testing.assert_array_equal(SBCPolicy.from_demos(demos, encoder).latents, first.latents)
    assert len(encoded) == 6


def test_the_latents_stay_on_disk_when_joined_saved_and_loaded(demos, tmp_path):
    encoder = CornerEncoder(size=2**15)

    def work():
        built = SBCPolicy.from_demos(demos, encoder, SBCSettings(NEVER))
        with pytest.warns(UserWarning, match="made in memory"):
            built.save(tmp_path / "saved")
        return built, SBCPolicy.load(tmp_path / "saved", encoder=encoder)

    assert peak_bytes(work) < 52 * encoder.size * 2 / 2
    for policy in work():
        assert play(policy, frames_of("a")[:1]) == [("a", 0)]
        assert isinstance(policy.latents, np.memmap) and not policy.latents.flags.writeable


def test_damage_is_named_at_every_build_and_the_rest_is_used(demos, encoder):
    lines = (demos / "a.jsonl").read_bytes().splitlines(keepends=True)
    (demos / "a.jsonl").write_bytes(b"".join([*lines[:2], b"{\n", *lines[3:]]))
    (demos / "b.mp4").write_bytes(b"<html>")
    write_demo(demos / "idle", frames_of("idle", 2), [basalt_line(0), basalt_line(1)])
    for name in ("first", "moved"):
        demos = demos.rename(demos.with_name(name))
        with pytest.warns(DemoWarning) as caught:
            policy = SBCPolicy.from_demos(demos, encoder)
        said = "\n".join(str(each.message) for each in caught)
        for place in ("a.jsonl, line 3", "b.mp4: it cannot be", "idle.jsonl: it has no action"):
            assert f"{demos}/{place}" in said
        copied = play(policy, frames_of("a")[[0, 1, 3, 4]])
        assert names(policy) == ["a", "c"] and copied == [("a", n) for n in (0, 1, 3, 4)]


def test_a_folder_with_nothing_to_copy_is_refused(tmp_path, encoder):
    write_demo(tmp_path / "idle", frames_of("idle", 1), [basalt_line(0)])
    with pytest.warns(DemoWarning), pytest.raises(ValueError, match="No demonstration in"):
        SBCPolicy.from_demos(tmp_path, encoder)


@pytest.mark.parametrize("scale", [np.nan, 1e5])
def test_latents_that_float16_cannot_hold_are_refused(demos, cache, scale):
    with pytest.raises(ValueError, match="NaN, or a value beyond"):
        SBCPolicy.from_demos(demos, CornerEncoder(scale=scale))
    assert not list(cache.rglob("*.safetensors"))


@pytest.mark.filterwarnings("ignore::envwrappers.demos.DemoWarning")
def test_a_repair_is_encoded(demos, encoder, encoded):
    write_demo(demos / "a", frames_of("a")[:2], turning_lines(5))
    for _ in range(2):
        policy = SBCPolicy.from_demos(demos, encoder)
    assert encoded == ["a", "b", "c"] and len(policy.latents) == 2 + 40 + 7
    write_demo(demos / "a", frames_of("a"), turning_lines(5))
    policy.add_demos(demos)
    assert encoded[3:] == ["a"] and len(policy.latents) == 5 + 40 + 7
