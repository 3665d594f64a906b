import json
import shutil

import cv2
import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image

from benchmarks.judges import CaveClassifier, CaveSettings, LabelledFrames, train_cave_classifier
from benchmarks.judges.cave import CaveNetwork, pooled_crop
from benchmarks.judges.cave_examples import (
    Examples,
    examples_of_demo,
    examples_of_play,
    joined,
    without_spurious,
)
from envwrappers import FIRST_EVALUATION_SEED
from envwrappers.demos import Demo, DemoWarning, find_demos
from policies import RandomPolicy
from policies.checkpoints import CheckpointError, read_config, write_checkpoint
from tests.benchmarks.judges.harness import Film, picture, pictures, write_pictures
from tests.envwrappers.demos.harness import basalt_line

QUICK = CaveSettings(epochs=2, batch_size=4)
UNSEEN_LABELS = [True, False, False, True]
UNSEEN = pictures(UNSEEN_LABELS, seed=1000)


def verdicts(source):
    return (CaveClassifier.load(source).probabilities(UNSEEN) > 0.5).tolist()


def write_recording(stem, levels, gui_at=None):
    """Write a BASALT pair whose frames are flat greys."""
    lines = [basalt_line(tick, gui=tick == gui_at) for tick in range(len(levels))]
    stem.parent.mkdir(exist_ok=True)
    stem.with_suffix(".jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    video = cv2.VideoWriter(f"{stem}.mp4", cv2.VideoWriter.fourcc(*"mp4v"), 20, (64, 36))
    for level in levels:
        video.write(np.full((36, 64, 3), level, np.uint8))
    video.release()


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    return write_pictures(tmp_path_factory.mktemp("frames"))


@pytest.fixture(scope="module")
def trained(tmp_path_factory, frames):
    return train_cave_classifier(LabelledFrames(frames), tmp_path_factory.mktemp("run"), QUICK)


def test_the_network_has_the_papers_layers():
    shapes = [tuple(each.shape) for each in CaveNetwork().parameters() if each.ndim > 1]
    assert shapes == [(64, 3, 3, 3), *[(64, 64, 3, 3)] * 3, (1024, 1024), (1024, 1024), (2, 1024)]


@pytest.mark.parametrize("scale", [1, 2])
def test_the_crop_is_the_central_320_pixels_in_blocks_of_five(scale):
    frame = np.random.default_rng(0).integers(256, size=(360, 640, 3), dtype=np.uint8)
    expected = frame[20:340, 160:480].reshape(64, 5, 64, 5, 3).mean(axis=(1, 3))
    crop = pooled_crop(frame.repeat(scale, axis=0).repeat(scale, axis=1))
    np.testing.assert_allclose(crop, expected, atol=0.51)


def test_sorted_pictures_teach_it_and_the_run_or_its_checkpoint_opens(trained):
    assert verdicts(trained) == verdicts(str(trained.parent)) == UNSEEN_LABELS


def test_saving_keeps_every_probability(tmp_path):
    network = CaveNetwork()
    network.save(tmp_path, {})
    loaded = CaveClassifier.load(tmp_path).probabilities(UNSEEN)
    assert loaded.tolist() == CaveClassifier(network).probabilities(UNSEEN).tolist()


def test_frames_are_checked_and_judged_alone(trained):
    classifier, many = CaveClassifier.load(trained), pictures([True, False] * 33)
    assert classifier.probabilities(many)[-1] == pytest.approx(
        classifier.probabilities(many[-1:])[0], abs=1e-5
    )
    assert classifier.probabilities(many[:0]).shape == (0,)
    for bad in (many[0], many / 255, many.transpose(0, 3, 1, 2)):
        with pytest.raises(ValueError, match="uint8 RGB"):
            classifier.probabilities(bad)


def spoil_weights(folder, change):
    tensors = safetensors.torch.load((folder / "model.safetensors").read_bytes())
    write_checkpoint(folder, (config := read_config(folder))["policy"], config, tensors | change)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (shutil.rmtree, "no such file"),
        (lambda folder: RandomPolicy().save(folder), "not a cave classifier"),
        (lambda folder: (folder / "config.json").write_text("{"), "not valid JSON"),
        (lambda folder: (folder / "model.safetensors").unlink(), "missing"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"\1" * 99), "truncated"),
        (lambda folder: CaveNetwork().save(folder, {"rounds_done": 0}), "not finished a round"),
        (lambda folder: spoil_weights(folder, {"layers.0.bias": torch.ones(3)}), r"is \[3\]"),
        (lambda folder: spoil_weights(folder, {"layers.0.bias": torch.ones(64) / 0}), "NaN or"),
    ],
)
def test_a_bad_checkpoint_is_explained(tmp_path, trained, spoil, cause):
    spoil(shutil.copytree(trained, tmp_path / "copy"))
    with pytest.raises(CheckpointError, match=cause):
        CaveClassifier.load(tmp_path / "copy")


def test_a_relabelled_picture_is_not_mixed_into_an_old_run(tmp_path, trained):
    folder = write_pictures(tmp_path)
    (folder / "cave/7.png").rename(folder / "outside/-7.png")
    with pytest.raises(ValueError, match="other settings: source"):
        train_cave_classifier(LabelledFrames(folder), trained.parent, QUICK)


def test_pictures_read_the_same_however_they_were_saved(tmp_path):
    original = picture(True)
    image, cave = Image.fromarray(original), tmp_path / "Cave" / "día 1"
    cave.mkdir(parents=True)
    image.convert("RGBA").save(cave / "alpha.PNG")
    image.save(cave / "paint.bmp")
    image.save(cave / "misnamed.jpg", "png")
    cv2.imencode(".png", original[..., ::-1].astype(np.uint16) * 257)[1].tofile(cave / "deep.png")
    sideways = Image.Exif()
    sideways[0x0112] = 6
    image.rotate(90, expand=True).save(cave / "turned.png", exif=sideways)
    (cave / "._alpha.PNG").write_bytes(b"\0\5\26\7")
    (tmp_path / "OUTSIDE").mkdir()
    Image.fromarray(picture(False)).save(tmp_path / "OUTSIDE/photo.jpg")
    crops, in_cave = joined(LabelledFrames(tmp_path).read())
    assert in_cave.tolist() == [True] * 5 + [False]
    assert (crops[:5] == pooled_crop(original)).all()


@pytest.mark.parametrize(("suffix", "kept"), [(".png", 0), (".png", 0.8), (".jpg", 0.8)])
def test_a_damaged_picture_is_named_and_the_rest_are_used(tmp_path, suffix, kept):
    file = (write_pictures(tmp_path, 1) / "cave/cut").with_suffix(suffix)
    Image.fromarray(picture(True)).resize((320, 180)).save(file)
    file.write_bytes(file.read_bytes()[: int(kept * file.stat().st_size)])
    with pytest.warns(UserWarning, match=f"cut{suffix} is damaged"):
        assert len(LabelledFrames(tmp_path).read()) == 2


def test_a_limit_takes_pictures_of_both_classes(frames):
    assert joined(LabelledFrames(frames).read(2)).in_cave.tolist() == [True, True, False, False]


def test_a_folder_without_enough_of_both_classes_is_refused(tmp_path):
    folder = write_pictures(tmp_path / "frames", 1)
    with pytest.raises(ValueError, match="both inside and outside"):
        train_cave_classifier(LabelledFrames(folder), tmp_path / "run")
    shutil.rmtree(folder / "outside")
    with pytest.raises(ValueError, match="outside is missing or holds no picture"):
        LabelledFrames(folder).read()
    with pytest.raises(ValueError, match="is not a folder"):
        LabelledFrames(folder / "cave/0.png").read()


def test_a_recording_gives_its_30th_last_frame_and_one_of_its_first_half(tmp_path):
    write_recording(tmp_path / "a", [200] * 40 + [120] * 10 + [40] + [120] * 29)
    for seed in range(3):
        crops, in_cave = examples_of_demo(find_demos(tmp_path)[0], seed)
        assert in_cave.tolist() == [False, True]
        assert crops.mean(axis=(1, 2, 3)) == pytest.approx([200, 40], abs=8)


@pytest.mark.parametrize(
    ("steps", "gui_at", "metadata", "labels"),
    [(59, None, {}, []), (60, 30, {}, [False]), (60, None, {"success": False}, [False])],
)
def test_a_short_recording_a_menu_or_a_failure_gives_no_cave(
    tmp_path, steps, gui_at, metadata, labels
):
    write_recording(tmp_path / "a", [40] * steps, gui_at)
    demo = Demo("a", tmp_path / "a.mp4", tmp_path / "a.jsonl", metadata)
    assert examples_of_demo(demo, 0).in_cave.tolist() == labels


def guesses(outside_level, cave_level):
    crops = np.full((2, 64, 64, 3), np.reshape([outside_level, cave_level], (2, 1, 1, 1)), np.uint8)
    return Examples(crops, np.array([False, True]))


def test_guesses_as_bright_as_the_other_class_are_dropped():
    kept = without_spurious([guesses(150, 30), guesses(160, 170), guesses(20, 40)])
    assert [each.in_cave.tolist() for each in kept] == [[False, True], [False], [True]]
    with pytest.raises(ValueError, match="do not seem to end in caves"):
        without_spurious([guesses(30, 150)])


def test_recordings_teach_it_although_one_is_ruined(tmp_path):
    for index in range(8):
        write_recording(tmp_path / f"demos/{index}", [150 + index] * 30 + [40 + index] * 30)
    (tmp_path / "demos/0.mp4").write_bytes(b"")
    settings = CaveSettings(epochs=2, batch_size=2)
    with pytest.warns(DemoWarning, match="0.mp4"):
        checkpoint = train_cave_classifier(tmp_path / "demos", tmp_path / "run", settings)
    assert verdicts(checkpoint) == UNSEEN_LABELS


def test_play_keeps_a_few_frames_and_all_at_the_mouth():
    labels = np.arange(62) > 41  # Step 41, counted from 0, is the first inside.
    frames = np.arange(62, dtype=np.uint8).reshape(-1, 1, 1, 1) * np.ones((18, 32, 3), np.uint8)
    crops, in_cave = examples_of_play(Film(frames, labels), "teacher", 0)
    steps = crops[:, 0, 0, 0] - 1
    assert steps.tolist() == [0, 20, *range(34, 49), 50, 60]
    assert in_cave.tolist() == (steps >= 41).tolist()


def test_an_engine_is_played_on_training_seeds_and_resumed_at_one_resolution(tmp_path):
    labels = [False, False, True]
    film, settings = Film(pictures(labels), labels), CaveSettings(3, epochs=1, seed=333_333)
    train_cave_classifier(lambda: film, tmp_path, settings)
    assert len(set(film.seeds)) == 3 and max(film.seeds) < FIRST_EVALUATION_SEED
    with pytest.raises(ValueError, match="was Film at 32x18, not Film at 16x18"):
        train_cave_classifier(lambda: Film(film.frames[:, :, :16], labels), tmp_path, settings)


def test_an_engine_that_knows_no_caves_is_refused():
    with pytest.raises(ValueError, match="no 'in_cave'"):
        examples_of_play(Film(UNSEEN), "teacher", 0)
