"""Whatever happens to one of a recording's files, the others are used and the damage is named."""

import io
import json
import struct
import zipfile
import zlib

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from envwrappers.demos import VideoWriter, find_demos, read_actions
from envwrappers.demos.annotations import read_annotations
from envwrappers.demos.minari_episode import write_episode
from envwrappers.demos.survey import survey
from tests.envwrappers.demos.harness import basalt_line, record_noise
from tests.fuzzing import DEEP, damaged, spoilt_json, under_caps

STEPS = 3
VIDEO, ACTIONS, METADATA, ZIP = ".mp4", ".jsonl", ".crossview.json", ".crossview.zip"


class Recording:
    def __init__(self, folder):
        self.folder = folder
        self.demo, _ = record_noise(folder, [{"forward": 1}] * STEPS, resolution=(4, 2))
        self.files = {end: self.file(end).read_bytes() for end in (VIDEO, ACTIONS, METADATA, ZIP)}
        with zipfile.ZipFile(self.file(ZIP)) as archive:
            self.lines, self.images = archive.read("frames.jsonl"), archive.read("images")

    def file(self, suffix):
        return self.folder / f"{self.demo.name}{suffix}"

    def read_with(self, suffix, content, export=False):
        """Return the usable steps and the problems, having read it as the commands do."""
        self.file(".json").unlink(missing_ok=True)
        for each, whole in (self.files | {suffix: content}).items():
            self.file(each).write_bytes(whole)
        problems = []
        (demo,) = find_demos(self.folder, problems.append)
        steps = survey([demo], problems.append).lengths.get(demo, 0)
        if export:
            write_episode(demo, self.folder / "episode.hdf5", (4, 2), True, problems.append)
        assert all(each.file == self.file(suffix) or "short" in each.kind for each in problems)
        return steps, problems


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return Recording(tmp_path_factory.mktemp("recording"))


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", method, compresslevel=1) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


@given(st.data())
def test_a_spoilt_line_costs_its_own_action_at_most(recording, data):
    first, _, last = recording.files[ACTIONS].splitlines()
    line = data.draw(spoilt_json(basalt_line(1, ["w"], gui=True, milli=5, dx=2.0, buttons=[0])))
    steps, problems = recording.read_with(ACTIONS, b"\n".join([first, line, last]))
    actions = read_actions(recording.file(ACTIONS), on_problem=lambda problem: None)
    assert actions[0]["forward"] == actions[-1]["forward"] == 1
    assert all(np.isfinite(action["camera"].astype(np.float32)).all() for action in actions)
    assert steps == STEPS or problems


@given(st.data())
def test_spoilt_metadata_or_a_spoilt_index_costs_no_step(recording, data):
    index = {"basedir": "data/", "relpaths": [f"6.8/{recording.demo.name}.mp4"]}
    suffix, document = data.draw(
        st.sampled_from([(METADATA, recording.demo.metadata), (".json", index)])
    )
    try:
        steps, _ = recording.read_with(suffix, data.draw(spoilt_json(document)))
    except ValueError as error:
        steps = STEPS if "Upgrade crossview" in str(error) else error
    assert steps == STEPS


@given(st.data())
def test_a_spoilt_zip_costs_no_step(recording, data):
    first, rest = recording.lines.split(b"\n", 1)
    members = {"frames.jsonl": recording.lines, "images": recording.images}
    changes = spoilt_json(json.loads(first)).map(lambda x: {"frames.jsonl": x + b"\n" + rest})
    changes |= damaged(recording.images).map(lambda images: {"images": images})
    content = data.draw(changes.map(lambda x: zipped(members | x)) | damaged(recording.files[ZIP]))
    assert recording.read_with(ZIP, content, export=data.draw(st.integers(0, 9)) == 9)[0] == STEPS


@given(st.data())
def test_a_spoilt_video_is_whole_or_reported(recording, data):
    head, marker, header = recording.files[VIDEO].rpartition(b"moov")
    videos = damaged(header).map(lambda x: head + marker + x) | damaged(recording.files[VIDEO])
    steps, problems = recording.read_with(VIDEO, data.draw(videos))
    assert steps == STEPS or problems


def test_text_that_hdf5_cannot_hold_is_exported(recording):
    metadata = json.dumps(recording.demo.metadata | {"task": "a\0b"}).encode()
    assert recording.read_with(METADATA, metadata, export=True) == (STEPS, [])
    with h5py.File(recording.folder / "episode.hdf5") as exported:
        assert exported["episode"].attrs["task"] == "a?b"


def test_a_side_file_of_format_1_still_opens(tmp_path):
    view, mask = np.full((2, 4, 3), 7, np.uint8), np.eye(2, 4, dtype=np.uint8)
    members = {"v/0.png": png_of(view), "m/0.png": png_of(mask)}
    line = {"reward": 0.5, "interaction": 2, "info": {}, "masks": {"target_mask": "m/0.png"}}
    line |= {"goal_view": "v/0.png", "goal_mask": "m/0.png"}
    (tmp_path / "old.zip").write_bytes(zipped(members | {"frames.jsonl": json.dumps(line)}))
    (note,) = read_annotations(tmp_path / "old.zip")
    np.testing.assert_equal((note.goal.view, note.info), (view, {"target_mask": mask}))


def png_of(pixels, declared_side=None):
    Image.fromarray(pixels).save(encoded := io.BytesIO(), "PNG")
    png = bytearray(encoded.getvalue())
    if declared_side:
        png[16:24] = struct.pack(">II", declared_side, declared_side)
        png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    return bytes(png)


def with_image(png, masks=1):
    masks = {str(number): len(png) for number in range(masks)}
    line = {"reward": 0, "interaction": 0, "info": {}, "masks": masks}
    return zipped({"frames.jsonl": json.dumps(line), "images": png * len(masks)})


def zip_bomb():
    with (
        zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as bomb,
        bomb.open("frames.jsonl", "w") as member,
    ):
        for _ in range(50):
            member.write(b"[" * 10**6)
    return packed.getvalue()


def wide_video(folder):
    with VideoWriter(folder / "wide.mp4", lossless=True) as video:
        video.add(np.zeros((2, 4098, 3), np.uint8))
    return video.path.read_bytes()


def gaps():
    return "".join(f'{{"tick": {5000 * number}}}\nx\n' for number in range(50_000))


PIXEL = np.zeros((1, 1), np.uint8)
TOO_MUCH = {
    "long line": (ACTIONS, lambda _: "[" * 30_000_000, "1,000,000 characters"),
    "deep line": (ACTIONS, lambda _: DEEP, "100 deep"),
    "long number": (ACTIONS, lambda _: f'{{"tick": {"9" * 900_000}}}', "100 digits"),
    "many wrong buttons": (
        ACTIONS,
        lambda _: json.dumps({"mouse": {"buttons": [[]] * 240_000}}),
        "buttons",
    ),
    "many bad lines": (ACTIONS, lambda _: "x\n" * 5_000_000 + '{"tick": 0}', "6,000 lines"),
    "many gaps": (ACTIONS, lambda _: gaps(), "6,000 lines"),
    "large metadata": (METADATA, lambda _: " " * 1_000_001, "1,000,000 bytes"),
    "deep metadata": (METADATA, lambda _: f'{{"a": {"[" * 500}{"]" * 500}}}', "100 deep"),
    "large index": (".json", lambda _: " " * 16_000_001, "16,000,000 bytes"),
    "long index": (".json", lambda _: json.dumps({"relpaths": ["a"] * 10**6}), "at most 200000"),
    "zip bomb": (ZIP, lambda _: zip_bomb(), "4,000,000 bytes"),
    "bzip2": (ZIP, lambda _: zipped({"frames.jsonl": "{}"}, zipfile.ZIP_BZIP2), "deflate"),
    "large image": (ZIP, lambda _: with_image(png_of(PIXEL, 9000)), "4,096 pixels"),
    "huge image": (ZIP, lambda _: with_image(png_of(PIXEL, 10**6)), "exceeds limit"),
    "many masks": (ZIP, lambda _: with_image(png_of(PIXEL), 17), "at most 16"),
    "wide video": (VIDEO, wide_video, "4,096 pixels"),
}


@pytest.mark.parametrize("case", TOO_MUCH)
def test_input_past_a_limit_is_refused_under_caps(recording, tmp_path, case):
    suffix, make, cause = TOO_MUCH[case]
    content = make(tmp_path)

    def read():
        _, problems = recording.read_with(
            suffix, content.encode() if isinstance(content, str) else content
        )
        if suffix == ACTIONS:  # The video would end the reading sooner.
            assert sum(1 for _ in recording.demo.actions(problems.append)) < 20_000
        assert any(cause in problem.message for problem in problems), problems

    under_caps(read)
