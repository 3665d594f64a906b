"""Our own recordings, after damage, a careless copy or an edit."""

import functools
import json
import os
import zipfile
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest

from envwrappers.demos import Demo, RecordDemos, VideoWriter, find_demos, record_episodes
from envwrappers.demos.minari_episode import write_episode
from tests.envwrappers.demos.harness import NoiseEnv, Walker, record_noise

TURNS = [{"camera": (0, step)} for step in range(8)]


def read(folder):
    problems = []
    (demo,) = find_demos(folder, problems.append)
    return list(demo.steps(problems.append)), [problem.kind for problem in problems]


def flip_a_bit(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)


def strip_checksums(demo):
    """Leave it as recordings were before they had any."""
    metadata = {key: value for key, value in demo.metadata.items() if key != "checksums"}
    demo.metadata_file.write_text(json.dumps(metadata))
    with zipfile.ZipFile(demo.annotations_file) as archive:
        lines, images = archive.read("frames.jsonl").splitlines(), archive.read("images")
    lines = [{k: v for k, v in json.loads(x).items() if k != "frame_crc32"} for x in lines]
    with zipfile.ZipFile(demo.annotations_file, "w") as archive:
        archive.writestr("frames.jsonl", "\n".join(map(json.dumps, lines)))
        archive.writestr("images", images)


def test_no_frame_that_damage_has_changed_is_used(tmp_path):
    demo, live = record_noise(tmp_path, TURNS)
    fingerprint = demo.fingerprint
    flip_a_bit(demo.video)
    steps, problems = read(tmp_path)
    assert 2 <= len(steps) < 8 and problems[0] in ("damaged_video", "short_video")
    for step in steps:
        np.testing.assert_array_equal(step.frame, live[step.index][0]["pov"])
    assert len(list(demo.frames())) <= len(steps) + 1 and demo.fingerprint != fingerprint


def test_a_damaged_compact_video_is_left_out(tmp_path):
    (demo,) = record_episodes(NoiseEnv, Walker, [0], tmp_path, lossless=False)
    flip_a_bit(demo.video)
    steps, problems = read(tmp_path)
    assert steps == [] and "damaged_video" in problems


def test_damage_to_the_annotations_is_named_before_any_is_used(tmp_path):
    demo, _ = record_noise(tmp_path, TURNS)
    flip_a_bit(demo.annotations_file)
    with pytest.raises(ValueError, match="from frame 0 on: Bad CRC"):
        next(demo.annotations())


def test_what_was_changed_on_purpose_is_used(tmp_path):
    demo, _ = record_noise(tmp_path, TURNS)
    text = demo.actions_file.read_text()
    demo.actions_file.write_text(text, "utf-8-sig", newline="\r\n")
    assert read(tmp_path)[1] == []
    demo.actions_file.write_text(text.replace('"dx": 20.0', '"dx": 200'))
    with VideoWriter(demo.video) as video:
        for frame in list(demo.frames()):
            video.add(frame)
    steps, problems = read(tmp_path)
    assert [step.action["camera"][1] for step in steps] == [0, 1, 2, 30, 4, 5, 6, 7]
    assert problems == ["changed", "changed"]


def test_steps_after_missing_lines_keep_their_annotations_and_export_apart(tmp_path):
    demo, live = record_noise(tmp_path, TURNS)
    lines = demo.actions_file.read_text().splitlines(keepends=True)
    demo.actions_file.write_text("".join(lines[1:3] + lines[5:]))
    pairs = list(demo.annotated_steps(lambda _: None))
    assert [step.action["camera"][1] for step, _ in pairs] == [1, 2, 5, 6, 7]
    for step, note in pairs:
        obs, _, info = live[int(step.action["camera"][1])]
        np.testing.assert_equal((step.frame, note.info), (obs["pov"], info))
    write_episode(demo, tmp_path / "out.hdf5", (47, 35), True, lambda _: None)
    with h5py.File(tmp_path / "out.hdf5") as exported:
        first, second = (exported[name] for name in sorted(exported))
        np.testing.assert_equal(first["observations/pov"][:], [x[0]["pov"] for x in live[1:4]])
        assert second["rewards"][:].tolist() == [reward for _, reward, _ in live[6:]]
        assert [x["terminations"][-1] for x in (first, second)] == [False, True]


@pytest.mark.parametrize(
    "renamed", [slice(4), slice(2), slice(3, 4)], ids=["all", "sides", "video"]
)
def test_names_in_upper_case_or_latin_1_read_like_clean_ones(tmp_path, renamed):
    recorded, _ = record_noise(tmp_path / "new", TURNS)
    for file in recorded.files[renamed]:
        file.rename(file.with_name(file.name.upper()))
    folder = (tmp_path / "new").rename(tmp_path / os.fsdecode("démos".encode("latin-1")))
    (demo,) = find_demos(tmp_path, pytest.fail)
    assert demo.metadata == recorded.metadata and len(list(demo.annotated_steps(pytest.fail))) == 8
    demo.delete()
    assert list(folder.iterdir()) == []


def test_a_recording_without_checksums_opens_whole_and_counts_as_recorded(tmp_path):
    (demo,) = record_episodes(NoiseEnv, Walker, [0], tmp_path)
    frames = list(demo.frames())
    strip_checksums(demo)
    (again,) = record_episodes(NoiseEnv, Walker, [0], tmp_path)
    assert again == demo and "checksums" not in again.metadata
    np.testing.assert_equal([x.frame for x, _ in again.annotated_steps(pytest.fail)], frames[:-1])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda demo: demo.video.write_bytes(b""),
        lambda demo: flip_a_bit(demo.video),
        lambda demo: demo.actions_file.write_text(demo.actions_file.read_text()[:-50]),
        lambda demo: demo.annotations_file.unlink(),
        lambda demo: (strip_checksums(demo), demo.video.write_bytes(b"")),
        None,
    ],
    ids=["empty", "one bit", "cut actions", "no annotations", "no checksums", "lossy"],
)
def test_resuming_records_a_spoilt_or_lossy_episode_again_and_keeps_it_aside(tmp_path, spoil):
    (demo,) = record_episodes(NoiseEnv, Walker, [0], tmp_path, lossless=spoil is not None)
    if spoil:
        spoil(demo)
    earlier = demo.video.read_bytes()
    (again,) = record_episodes(NoiseEnv, Walker, [0], tmp_path)
    assert find_demos(tmp_path, pytest.fail) == [again]
    np.testing.assert_equal(
        next(again.steps(pytest.fail)).frame, NoiseEnv().reset(seed=0)[0]["pov"]
    )
    assert next(tmp_path.glob(".replaced/*/*.mp4")).read_bytes() == earlier
    assert record_episodes(NoiseEnv, Walker, [0], tmp_path, lossless=False) == [again]


def test_two_recordings_at_once_share_the_seeds(tmp_path):
    record = functools.partial(record_episodes, NoiseEnv, Walker, range(4), tmp_path)
    with ThreadPoolExecutor(2) as pool:
        first, second = (job.result() for job in [pool.submit(record), pool.submit(record)])
    assert first == second == find_demos(tmp_path) and len(list(tmp_path.iterdir())) == 4 * 4


def test_a_relative_folder_stays_where_it_was_at_the_start(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with RecordDemos(NoiseEnv(length=1), "demos") as env:
        monkeypatch.chdir(tmp_path / "demos")
        env.reset(seed=0)
        env.step({})
    assert [demo.name for demo in find_demos(tmp_path)] == ["demos/noise-0000000"]


@pytest.mark.parametrize(
    ("engine", "task", "success", "outcome"),
    [
        ("Doom", "harvest_log", False, "timeout"),
        ("Doom", "health_gathering", None, "not judged"),
        ("DMLab", "lt_chasm", None, "not judged"),
        ("MineRL", "MineRLBasaltFindCave-v0", None, "not judged"),
        ("MineRL", "MineRLObtainDiamondShovel-v0", False, "timeout"),
    ],
)
def test_an_older_recording_is_a_failure_only_if_it_had_a_judge(
    tmp_path, engine, task, success, outcome
):
    stored = {"engine": f"CrossView-{engine}-v0", "task": task, "complete": True}
    demo = Demo("a", tmp_path, tmp_path, stored | {"success": False, "failure": "timeout"})
    assert (demo.success, demo.outcome) == (success, outcome)
