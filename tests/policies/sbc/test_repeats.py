"""Play that is stored again, or nearly so, does no harm."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from envwrappers.demos import VideoWriter
from policies import SBCPolicy, SBCSettings
from policies.encoders import Encoder
from policies.sbc import rehearsal
from policies.sbc.calibration import calibrate
from tests.policies.sbc.harness import names, table_of, write_demo

STEPS = 40


class PixelEncoder(Encoder):
    identity, source, size = "pixels", "", 4 * 4 * 3

    def advance(self, frames, state=None):
        return frames[:, :, 4::8, 4::8].reshape(*frames.shape[:2], -1).astype(np.float32), None


def scene(seed):
    """Sixteen squares that change their colours."""
    squares = np.random.default_rng(seed).integers(256, size=(12, 4, 4, 3), dtype=np.uint8)
    return squares.repeat(8, 1).repeat(8, 2)


@pytest.fixture
def folders(tmp_path):
    """One script in three scenes; and the same three times, where a lossy copy comes first."""
    for seed in range(3):
        for stem in (f"clean/{seed}", f"thrice/{seed}-a", f"thrice/{seed}-b", f"thrice/{seed}-c"):
            write_demo(tmp_path / stem, scene(seed))
        (tmp_path / f"thrice/{seed}-a.mp4").unlink()
        with VideoWriter(tmp_path / f"thrice/{seed}-a.mp4", lossless=False) as video:
            for frame in scene(seed):
                video.add(frame)
        # As in real play, the lossless video is the larger. This is an MP4's box of free space.
        for copy in "bc":
            with (tmp_path / f"thrice/{seed}-{copy}.mp4").open("ab") as file:
                file.write((9008).to_bytes(4, "big") + b"free" + bytes(9000))
    return tmp_path / "clean", tmp_path / "thrice"


@pytest.mark.parametrize(
    ("options", "count"),
    [({}, 3), ({"limit": 2}, 2), ({"settings": SBCSettings(max_frames=13)}, 2)],
)
def test_copies_give_the_agent_of_the_clean_folder(folders, options, count, capsys):
    clean, thrice = (SBCPolicy.from_demos(x, PixelEncoder(), **options) for x in folders)
    assert len(clean.demos) == len(thrice.demos) == count and clean.left_out == {}
    if not options:
        assert names(thrice) == ["0-b", "1-b", "2-b"] and thrice.thresholds == clean.thresholds
        np.testing.assert_array_equal(thrice.latents, clean.latents)
        assert thrice.left_out == {f"{n}-{copy}": "copy" for n in range(3) for copy in "ac"}
        assert "Left out 6 recordings: 6 that duplicate another." in capsys.readouterr().err


def test_adding_copies_changes_nothing(folders):
    clean, thrice = folders
    policy = SBCPolicy.from_demos(thrice, PixelEncoder())
    latents = policy.latents
    policy.add_demos(clean)
    policy.add_demos(shutil.copytree(thrice, thrice.with_name("backup")))
    assert policy.latents is latents


def plays(rng, count):
    """Each goes round its own circle, and acts by the angle."""
    angles = np.linspace(0, 5, STEPS) + rng.normal(0, 0.1, (count, STEPS)).cumsum(1)
    circles = np.tile(np.stack([np.cos(angles), np.sin(angles)], -1), 8)
    return list(circles + rng.normal(0, 0.5, (count, 1, 16))), list(angles)


def table_from(latents, angles):
    return table_of(*latents, actions=[{"camera": (0, x)} for x in np.concatenate(angles)])


@hypothesis_settings(max_examples=12)
@given(st.integers(0, 2**32), st.sampled_from([1, 4]), st.sampled_from([0, 0.03]), st.booleans())
def test_trimmed_and_noisy_repeats_leave_the_distances_usual(seed, count, noise, slower):
    rng = np.random.default_rng(seed)
    latents, angles = plays(rng, count)
    clean = calibrate(table_from(latents, angles))
    for rows in (np.arange(3, STEPS), np.arange(0, STEPS - 2, 0.8 if slower else 1).astype(int)):
        latents += [x[rows] + rng.normal(0, noise, x[rows].shape) for x in latents[:count]]
        angles += [x[rows] for x in angles[:count]]
    repeated = calibrate(table_from(latents, angles))
    assert repeated.divergence_floor == pytest.approx(clean.divergence_floor, rel=0.35)
    assert repeated.hard_distance == pytest.approx(clean.hard_distance, rel=0.35)


def test_plays_of_one_seed_do_not_search_each_other():
    table = table_from(*plays(np.random.default_rng(0), 6))
    seeds = [7, 7, 7, 8, 8, 9]
    entries = [
        replace(entry, demo=replace(entry.demo, metadata={"seed": seed}))
        for entry, seed in zip(table.entries, seeds, strict=True)
    ]
    for own, found in rehearsal.rehearse(replace(table, entries=tuple(entries)), range(240), 5):
        assert seeds[own[0] // STEPS] != seeds[found[0] // STEPS]


def test_without_repeats_each_frame_finds_the_nearest_in_another_play():
    table = table_from(*plays(np.random.default_rng(0), 6))
    latents, play_of = table.latents.astype(float), np.arange(len(table)) // STEPS
    distances = np.abs(latents[:, None] - latents).sum(-1)
    distances[play_of[:, None] == play_of] = np.inf
    found = [follow.found[0] for follow in rehearsal.rehearse(table, range(len(table)), 5)]
    assert found == distances.argmin(1).tolist()
