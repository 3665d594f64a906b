import json
import math

import cv2
import numpy as np
import pytest
import torch

from benchmarks.judges import MineCLIP, MineCLIPJudge
from policies.checkpoints import CheckpointError
from policies.mineclip.network import MineCLIPNetwork
from tests.benchmarks.judges.harness import Film, play_out
from tests.policies.tiny_mineclip import write_tokenizer

START, END = 58, 59
PROMPT = [START, 3, 14, 15, END]


def blotches(count):
    return np.random.RandomState(0).randint(256, size=(count, 5, 8, 3), dtype=np.uint8)


def cosine_of(model, frames, prompt=PROMPT):
    clip = model.encode_clips(model.encode_frames(frames)[None])
    return model.cosines(clip, model.encode_text(prompt)[None]).item()


def saved(folder, tensors):
    torch.save({"state_dict": tensors}, folder / "model.pth")
    return folder / "model.pth"


@pytest.mark.parametrize("variant", ["attn", "avg"])
def test_every_stage_matches_the_official_code(golden, variant):
    io = np.load(golden / f"mineclip_{variant}/io.npz")
    model = MineCLIP.load(golden / f"mineclip_{variant}/tiny.pth")
    images = model.encode_frames(io["frames"])[io["frame_index"]]
    clips = model.encode_clips(images)
    texts = torch.stack([model.encode_text(row) for row in io["tokens"]])
    unpadded = torch.stack([model.encode_text(row[: row.argmax() + 1]) for row in io["tokens"]])
    cosines = model.cosines(clips, texts)
    assert model.variant == variant
    for name, ours in [
        ("image_features", images),
        ("video_features", clips),
        ("text_features", texts),
        ("text_features", unpadded),
        ("cosine", cosines),
        ("logits", model.logit_scale * cosines),
    ]:
        np.testing.assert_allclose(ours, io[name], rtol=0, atol=1e-4, err_msg=name)


@pytest.mark.parametrize("variant", ["attn", "avg"])
def test_the_judge_scores_an_episode_of_one_window_as_the_official_code(golden, variant):
    io = np.load(golden / f"mineclip_{variant}/io.npz")
    model = MineCLIP.load(golden / f"mineclip_{variant}/tiny.pth")
    film = Film(io["frames"][io["frame_index"][1]])
    info = play_out(MineCLIPJudge(film, model, io["tokens"][2]))[-1][-1]
    assert info["score"] == pytest.approx(io["logits"][1, 2], abs=1e-4)
    assert info["cosine"] == pytest.approx(io["cosine"][1, 2], abs=1e-4)


@pytest.mark.parametrize(("variant", "parameters"), [("attn", 158_537_730), ("avg", 150_118_402)])
def test_the_released_shapes_give_a_network_of_the_released_size(golden, variant, parameters):
    listed = json.loads((golden / f"full/mineclip_{variant}.shapes.json").read_bytes())
    with torch.device("meta"):
        tensors = {name.removeprefix("model."): torch.empty(size) for name, size in listed.items()}
        ours = MineCLIPNetwork(tensors).state_dict()
    assert all(tensor.shape == tensors[name].shape for name, tensor in ours.items())
    assert sum(tensor.numel() for tensor in ours.values()) == parameters


@pytest.mark.parametrize(
    ("variant", "expected"), [("attn", [0.112630, 0.151686]), ("avg", [0.155990, 0.223085])]
)
def test_cosines_stay_as_they_were_when_the_golden_files_matched(
    tmp_path, mineclip_tensors, variant, expected
):
    tensors = {k: v for k, v in mineclip_tensors.items() if variant == "attn" or "tempo" not in k}
    model = MineCLIP.load(saved(tmp_path, tensors))
    frames = blotches(16).repeat(32, axis=1).repeat(32, axis=2)
    cosines = [cosine_of(model, frames, prompt) for prompt in (PROMPT, [START, 40, END])]
    assert (model.variant, model.logit_scale) == (variant, pytest.approx(20))
    assert cosines == pytest.approx(expected, abs=2e-5)


def test_frames_of_another_size_are_stretched_bilinearly(mineclip):
    frame = np.random.default_rng(0).integers(256, size=(360, 640, 3), dtype=np.uint8)
    small = cv2.resize(frame, (256, 160), interpolation=cv2.INTER_LINEAR)
    assert torch.equal(mineclip.encode_frames([frame]), mineclip.encode_frames([small]))


@pytest.mark.parametrize("count", [16, 17, 32, 33])
def test_the_score_is_the_mean_over_every_window(mineclip, count):
    frames = blotches(count)
    expected = np.mean([cosine_of(mineclip, frames[at : at + 16]) for at in range(count - 15)])
    judge = MineCLIPJudge(Film(frames), mineclip, PROMPT)
    judge.reset(seed=0)
    for _ in range(count - 2):  # An abandoned episode must leave nothing behind.
        judge.step({})
    *earlier, (reward, _, _, info) = play_out(judge)
    assert info["cosine"] == pytest.approx(expected, abs=1e-5)
    assert info["score"] == pytest.approx(20 * expected, abs=1e-4)
    assert reward == 0.25 and not any("score" in step[-1] for step in earlier)


def test_a_short_truncated_episode_repeats_its_first_frame(mineclip):
    frames = blotches(9)
    info = play_out(MineCLIPJudge(Film(frames, step_limit=2), mineclip, PROMPT))[-1][-1]
    assert info["cosine"] == pytest.approx(cosine_of(mineclip, frames[[0] * 14 + [1, 2]]), abs=1e-5)


def test_a_sentence_is_lowered_merged_and_framed(tmp_path, mineclip_file):
    model = MineCLIP.load(mineclip_file, tokenizer=write_tokenizer(tmp_path))
    ids = [START, 53, 26, 1, 30, END]  # dig, a, b, e
    assert model.tokenize(" Dig\r\na  BE") == ids
    assert torch.equal(model.encode_text("dig a be"), model.encode_text(ids))
    with pytest.raises(ValueError, match="78 tokens, and MineCLIP reads 77"):
        model.encode_text("a " * 76)


def test_another_models_tokenizer_is_refused(tmp_path, mineclip_file):
    model = MineCLIP.load(mineclip_file, tokenizer=write_tokenizer(tmp_path, extra=5))
    with pytest.raises(CheckpointError, match="has 61 entries, and the model 60"):
        model.tokenize("dig")


def test_a_folder_without_a_tokenizer_is_refused(tmp_path, mineclip_file):
    with pytest.raises(CheckpointError, match=r"files are missing|no CLIP tokenizer"):
        MineCLIP.load(mineclip_file, tokenizer=tmp_path).tokenize("dig")


@pytest.mark.parametrize(
    ("prompt", "cause"),
    [
        (" ", "empty"),
        ([], "list of token ids"),
        ([1.0, 59.0], "list of token ids"),
        (["dig", "a hole"], "list of token ids"),
        ([START, 3], "end token, 59"),
        ([START, 60], "end token, 59"),
        ([-1, END], "end token, 59"),
    ],
)
def test_a_bad_prompt_is_refused_before_any_episode(mineclip, prompt, cause):
    with pytest.raises(ValueError, match=cause):
        MineCLIPJudge(Film(blotches(2)), mineclip, prompt)


def test_bad_frames_and_clips_are_refused(mineclip):
    with pytest.raises(ValueError, match="uint8 RGB"):
        mineclip.encode_frames(blotches(2) / 255)
    with pytest.raises(ValueError, match="at most 32 frames, not 33"):
        mineclip.encode_clips(torch.zeros(1, 33, 64))
    for shape in ((16, 64), (1, 0, 64)):
        with pytest.raises(ValueError, match=r"\(clips, frames, D\)"):
            mineclip.encode_clips(torch.zeros(shape))


@pytest.mark.parametrize(
    ("name", "shape", "cause"),
    [
        ("clip_model.text_model.projection", None, "lacks MineCLIP's clip_model.text_model.proj"),
        ("clip_model.logit_scale", None, "logit_scale is missing"),
        ("clip_model.extra", (1,), "extra is unknown"),
        ("clip_model.vision_model.projection", (50, 64), "not a multiple of 64"),
        ("clip_model.vision_model.pos_embed", (50, 64), "do not tile"),
    ],
)
def test_mismatched_tensors_are_named(tmp_path, mineclip_tensors, name, shape, cause):
    tensors = {key: value for key, value in mineclip_tensors.items() if key != f"model.{name}"}
    if shape:
        tensors[f"model.{name}"] = torch.zeros(shape)
    with pytest.raises(CheckpointError, match=cause):
        MineCLIP.load(saved(tmp_path, tensors))


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda file, whole: None, "missing"),
        (lambda file, whole: file.write_bytes(whole[:5000]), "truncated"),
        (lambda file, whole: file.write_text("<!DOCTYPE html>Quota exceeded"), "not a torch file"),
        (lambda file, whole: torch.save({"weights": torch.zeros(1)}, file), "no 'state_dict'"),
        (lambda file, whole: torch.save({"state_dict": math.sqrt}, file), "unsafe"),
    ],
)
def test_a_file_that_is_no_checkpoint_is_explained(tmp_path, mineclip_file, write, cause):
    write(tmp_path / "attn.pth", mineclip_file.read_bytes())
    with pytest.raises(CheckpointError, match=cause):
        MineCLIP.load(tmp_path / "attn.pth")
