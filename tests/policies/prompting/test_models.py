"""The real SAM 2 and OWL-ViT from the hub, on one frame of real Doom, against its exact masks."""

import json
import sys

import gymnasium as gym
import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

from benchmarks import goal_masks
from benchmarks.experiments.goal_masks import innermost_point
from envwrappers import GoalNotFound
from envwrappers.goals import mask_iou
from envwrappers.minestudio.scenes import SCENES
from policies import CheckpointError
from policies.prompting import GoalPrompter, Marks, OwlPointer, PromptSettings, Segmenter
from tests import hub

TASK, SEED = "hunt_fence", 1_000_000


@pytest.fixture(scope="module")
def prompter():
    """Each model encodes the frame once, for all these tests."""
    hub.require(hub.SAM2)
    hub.require(hub.OWL_VIT)
    return GoalPrompter()


@pytest.fixture(scope="module")
def scene():
    """The goal view, and its sheep from left to right."""
    with gym.make("CrossView-Doom-v0", task=TASK, instance_masks=True) as env:
        obs, info = env.reset(seed=SEED)
    sheep = [info["goal_instances"] == number for number in range(1, 5)]
    return obs["goal_view"], sorted(filter(np.any, sheep), key=lambda x: x.nonzero()[1].mean())


def test_a_click_marks_the_sheep_under_it(prompter, scene):
    view, sheep = scene
    for each in sheep:
        goal = prompter.from_click(view, innermost_point(each), "hunt")
        assert mask_iou(goal.mask, each) > 0.7
    np.testing.assert_array_equal(goal.view, view)


def test_a_box_may_be_dragged_backwards(prompter, scene):
    view, sheep = scene
    rows, columns = sheep[0].nonzero()
    box = columns.max() + 3, rows.max() + 3, columns.min() - 2, rows.min() - 2
    assert mask_iou(prompter.from_box(view, box, "hunt").mask, sheep[0]) > 0.7


def test_an_excluded_click_is_left_out(prompter, scene):
    view, (first, second, *_) = scene
    marks = Marks(innermost_point(first), excluded=innermost_point(second))
    assert mask_iou(prompter.from_marks(view, marks, "hunt").mask, first) > 0.7


def test_words_choose_the_left_or_the_right_sheep(prompter, scene, monkeypatch):
    # At the defaults OWL-ViT is sure of no sheep here, which leaves nothing to choose from.
    monkeypatch.setattr(prompter.load_pointer(), "threshold", 0.01)
    monkeypatch.setattr("policies.prompting.owl._RIVAL_SHARE", 0.32)
    view, sheep = scene
    for words, wanted in [("the sheep on the left", sheep[0]), ("Rightmost sheep.", sheep[-1])]:
        assert mask_iou(prompter.from_text(view, words, "hunt").mask, wanted) > 0.7


def test_what_is_absent_is_not_found(prompter, scene):
    with pytest.raises(GoalNotFound, match=r"Nothing found for 'the bicycle'.*best score"):
        prompter.from_text(scene[0], "the bicycle", "use")


def test_a_banner_is_not_taken_for_the_door(prompter):
    with gym.make("CrossView-Doom-v0", task="interact_chest") as env:
        view = env.reset(seed=SEED + 1)[0]["goal_view"]  # Chests and banners, and no door.
    with pytest.raises(GoalNotFound, match=r"best score is 0\.0[23].*a click or a box"):
        prompter.from_text(view, "The door", "use")


def test_the_longest_task_prompt_fits_and_a_story_is_refused(prompter, scene, monkeypatch):
    pointer = prompter.load_pointer()
    monkeypatch.setattr(pointer, "threshold", 0)
    assert pointer.locate(scene[0], max((x.prompt for x in SCENES.values()), key=len)).box
    with pytest.raises(ValueError, match="too long for OWL-ViT"):
        pointer.locate(scene[0], "the sheep " * 10)


def test_the_benchmark_writes_its_measures(prompter, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("benchmarks.experiments.goal_masks.GoalPrompter", lambda _: prompter)
    flags = ["--task", TASK, "--episodes", "1", "--seed", str(SEED + 1), "--out", str(tmp_path)]
    goal_masks.main(flags)
    (measure,) = json.loads((tmp_path / "goal-masks.json").read_text())["measures"]
    assert min(measure[name] for name in ("click_iou", "box_iou", "text_iou")) > 0.7
    assert f"{measure['box_iou']:.2f}" in capsys.readouterr().out
    goal_masks.main(flags)
    (earlier,) = tmp_path.glob("earlier/*/goal-masks.json")
    assert json.loads(earlier.read_text())["measures"] == [measure]


@pytest.fixture
def tiny_sam(tmp_path):
    widths = [8, 16, 32, 64]
    backbone = {
        "model_type": "sam2_hiera_det_model",
        "hidden_size": 8,
        "image_size": [64, 64],
        "blocks_per_stage": [1] * 4,
        "embed_dim_per_stage": widths,
        "window_size_per_stage": [2] * 4,
        "global_attention_blocks": [],
    }
    config = transformers.Sam2Config(
        vision_config={
            "backbone_config": backbone,
            "backbone_channel_list": widths[::-1],
            "backbone_feature_sizes": [[16, 16], [8, 8], [4, 4]],
            "fpn_hidden_size": 32,
        },
        prompt_encoder_config={"hidden_size": 32, "image_size": 64},
        mask_decoder_config={"hidden_size": 32, "mlp_dim": 32, "iou_head_hidden_dim": 32},
        initializer_range=0.2,
    )
    torch.manual_seed(0)
    transformers.Sam2Model(config).save_pretrained(tmp_path)
    return tmp_path


def test_a_frame_that_changes_in_place_is_encoded_again(tiny_sam):
    first, second = np.random.default_rng(0).integers(256, size=(2, 30, 50, 3), dtype=np.uint8)
    segmenter, marks = Segmenter.load(tiny_sam), Marks((20, 10))
    before = segmenter.segment(first, marks)
    first[:] = second
    after = segmenter.segment(first, marks)
    assert (before != after).any()
    np.testing.assert_array_equal(after, Segmenter.load(tiny_sam).segment(second, marks))
    rounded = Segmenter.load(tiny_sam, precision="bfloat16").segment(second, marks)
    assert (rounded == after).mean() > 0.9


def test_an_empty_mask_and_a_damaged_or_wrong_model_are_named(tiny_sam, monkeypatch):
    file = tiny_sam / "model.safetensors"
    tensors = {name: 0 * x for name, x in safetensors.torch.load_file(file).items()}
    file.write_bytes(safetensors.torch.save(tensors))
    with pytest.raises(GoalNotFound, match="SAM 2 found no object"):
        Segmenter.load(tiny_sam).segment(np.zeros((4, 4, 3), np.uint8), Marks((1, 1)))
    with pytest.raises(CheckpointError, match="its model_type is 'sam2'"):
        OwlPointer.load(tiny_sam)
    del tensors["no_memory_embedding"]
    file.write_bytes(safetensors.torch.save(tensors))
    with pytest.raises(CheckpointError, match="no_memory_embedding is missing"):
        Segmenter.load(tiny_sam)
    file.write_bytes(file.read_bytes()[:1000])
    with pytest.raises(CheckpointError, match="could not read it"):
        Segmenter.load(tiny_sam)
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(ValueError, match=r"crossview\[hub\]"):
        GoalPrompter(PromptSettings(str(tiny_sam))).load_segmenter()


@pytest.mark.parametrize(
    ("marks", "cause"),
    [
        ({}, "Give a click"),
        ({"excluded": (1, 1)}, "Give a click"),
        ({"clicks": (1, 2, 3)}, r"A click is \(x, y\)"),
        ({"clicks": (np.nan, 2)}, "A click is"),
        ({"clicks": "here"}, "A click is"),
        ({"clicks": [(1, 1)] * 65}, "limit of 64"),
        ({"clicks": (5, 10)}, "y=10 is outside the image, which is 20 wide and 10 high"),
        ({"box": (1, 2)}, "A box is"),
        ({"box": (3, 1, 3, 9)}, "no area"),
        ({"box": (25, 1, 30, 9)}, "is outside"),
    ],
)
def test_marks_that_mean_nothing_are_refused(marks, cause):
    with pytest.raises(ValueError, match=cause):
        Marks(**marks).within(20, 10)


def test_a_box_is_cut_to_the_image():
    assert Marks(box=(30, -4, 15, 6)).within(20, 10).box == (15, 0, 20, 6)
