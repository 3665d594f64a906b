"""STEVE-1 and GROOT-1 against the official code's outputs on random weights."""

import json
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch

import policies
from envwrappers.codec import decode_action
from policies import CheckpointError, GrootPolicy, Steve1Policy, VPTPolicy
from tests.policies.seeded_weights import seeded_tensor
from tests.policies.vpt.tiny import observation

SOURCES = {
    "steve1_hub": "steve1_hub",
    "steve1_original": "steve1_original/tiny.weights",
    "groot_hub": "groot_hub",
    "groot_ckpt": "groot_ckpt/model.ckpt",
}


def load(golden, name, **options):
    if name == "steve1_original":
        options["mineclip"] = golden / "mineclip_attn/tiny.pth"
    return policies.load(golden / SOURCES[name], **options), dict(np.load(golden / name / "io.npz"))


def prompts_of(io):
    if "goals" in io:
        return [{"embedding": goal} for goal in io["goals"]]
    references = zip(io["ref_index"], io["ref_length"], strict=True)
    return [{"video": io["frames"][index[:length]]} for index, length in references]


def steps_of(policy, io, row):
    """Yield a row's observations, changing the prompt where the official run did."""
    policy.reset()
    prompts, last = prompts_of(io), None
    for frame, goal in zip(io["frame_index"][row], io["goal_index"][row], strict=True):
        if goal != last:
            policy.set_prompt(**prompts[last := goal])
        yield {"pov": io["frames"][frame]}


def inferred(policy, io, row):
    found = [policy.infer(obs) for obs in steps_of(policy, io, row)]
    return np.stack([x.buttons_logp for x in found]), np.stack([x.camera_logp for x in found])


def assert_plain_outputs(policy, io, tolerance):
    for row in range(len(io["frame_index"])):
        buttons, camera = inferred(policy, io, row)
        np.testing.assert_allclose(camera, io["camera_logp"][row], 0, tolerance)
        np.testing.assert_allclose(buttons[:, ::40], io["buttons_logp_sub"][row], 0, tolerance)
        np.testing.assert_allclose(buttons[-1], io["buttons_logp_last"][row], 0, tolerance)


def assert_goals(policy, io, tolerance):
    for number, tokens in enumerate(io["tokens"]):
        policy.set_prompt(text=tokens, noise=0)
        wanted = io["text_goals_zero_noise"][number]
        np.testing.assert_allclose(policy.embedding, wanted, 0, tolerance)
        policy.set_prompt(text=tokens, noise=io["prior_noise"][number])
        np.testing.assert_allclose(policy.embedding, io["goals"][number], 0, tolerance)
    policy.set_prompt(video=io["clip_frames"][io["clip_index"]])
    np.testing.assert_allclose(policy.embedding, io["goals"][2], 0, tolerance)


@pytest.mark.parametrize("name", SOURCES)
def test_plain_outputs_also_after_saving(golden, name, tmp_path):
    policy, io = load(golden, name, guidance=0)
    assert type(policy) is (Steve1Policy if name.startswith("steve1") else GrootPolicy)
    policy.save(tmp_path)
    for each in (policy, policies.load(tmp_path)):
        assert_plain_outputs(each, io, 1e-4)
        if "goals" in io:
            assert_goals(each, io, 1e-4)


@pytest.mark.parametrize("name", SOURCES)
def test_guided_scores_and_likeliest_actions(golden, name):
    # STEVE-1's official runs used each layout's usual guidance.
    policy, io = load(golden, name, temperature=0, **{"guidance": 1} if "groot" in name else {})
    assert policy.guidance == io["cfg_k"]
    if "groot" in name:
        policy.set_prompt(baseline=prompts_of(io)[2]["video"])
    wanted = torch.tensor(io["cfg_camera_score"]).log_softmax(-1)
    tolerance = 1e-4 * (1 + 2 * policy.guidance)
    np.testing.assert_allclose(inferred(policy, io, 0)[1], wanted, 0, tolerance)
    actions = [policy.act(observation(obs["pov"])) for obs in steps_of(policy, io, 0)]
    np.testing.assert_equal(actions, [decode_action(*each) for each in io["cfg_action"]])


@pytest.mark.parametrize("prefix", ["module.policy.", "policy."])
def test_the_authors_folder_with_a_trainers_prefix(golden, tmp_path, prefix):
    source = golden / "steve1_original"
    tensors = torch.load(source / "tiny.weights")
    torch.save({prefix + name: x for name, x in tensors.items()}, tmp_path / "steve1.weights")
    shutil.copy(source / "tiny.model", tmp_path / "2x.model")
    io = dict(np.load(source / "io.npz"))
    bare = policies.load(tmp_path, guidance=0)
    assert_plain_outputs(bare, io, 1e-4)
    with pytest.raises(ValueError, match="needs the prior"):
        bare.set_prompt(text=io["tokens"][0])
    with pytest.raises(ValueError, match="needs MineCLIP"):
        bare.set_prompt(video=io["clip_frames"])
    shutil.copy(source / "tiny_prior.pt", tmp_path / "steve1_prior.pt")
    shutil.copy(golden / "mineclip_attn/tiny.pth", tmp_path / "attn.pth")
    assert_goals(whole := policies.load(tmp_path), io, 1e-4)
    assert whole.checkpoint_identity != bare.checkpoint_identity


def test_mineclips_towers_under_their_other_names(golden, tmp_path):
    shutil.copy(golden / "steve1_hub/config.json", tmp_path)
    tensors = {
        name.replace("clip_model.vision_model", "image_encoder").replace(
            "mineclip.clip_model", "mineclip.reward_head.clip_model"
        ): x
        for name, x in safetensors.torch.load_file(golden / "steve1_hub/model.safetensors").items()
    }
    safetensors.torch.save_file(tensors, tmp_path / "model.safetensors")
    assert_goals(policies.load(tmp_path), np.load(golden / "steve1_hub/io.npz"), 1e-4)


@pytest.mark.parametrize(
    ("opener", "source", "cause"),
    [
        (policies, "groot_2023/model.ckpt", "the 2023 GROOT"),
        (GrootPolicy, "groot_2023/model.ckpt", "the 2023 GROOT"),
        (GrootPolicy, "rocket1", "not one of OpenAI's CLIP ViTs"),
        (GrootPolicy, "steve1_hub", "GROOT-1 tensor .* is missing"),
        (Steve1Policy, "vpt_openai", "not STEVE-1"),
        (Steve1Policy, "groot_ckpt/model.ckpt", "not STEVE-1"),
        (VPTPolicy, "steve1_original", "it is STEVE-1"),
    ],
)
def test_other_models_are_refused_by_name(golden, opener, source, cause):
    with pytest.raises(CheckpointError, match=cause):
        opener.load(golden / source)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"backbone": "efficientnet_b0.ra_in1k"}, "efficientnet_b0"),
        ({"video_encoder_kwargs": {"num_heads": 3}}, "3 heads"),
        ({"decoder_kwargs": {"timesteps": "all"}}, "reference_frames"),
    ],
)
def test_groots_settings_that_no_tensor_tells(golden, tmp_path, change, cause):
    config = json.loads((golden / "groot_hub/config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | change))
    shutil.copy(golden / "groot_hub/model.safetensors", tmp_path)
    with pytest.raises(CheckpointError, match=cause):
        policies.load(tmp_path)


@pytest.mark.parametrize("name", ["steve1", "groot"])
def test_full_size(golden, tmp_path, name):
    shapes = json.loads((golden / f"full/{name}.shapes.json").read_text())
    tensors = {key: torch.tensor(seeded_tensor(key, shape)) for key, shape in shapes.items()}
    safetensors.torch.save_file(tensors, weights := tmp_path / "model.safetensors")
    del tensors
    shutil.copy(golden / f"full/{name}.config.json", tmp_path / "config.json")
    try:
        policy = policies.load(tmp_path, guidance=0)
    finally:
        weights.unlink()  # pytest would keep its gigabyte.
    io = dict(np.load(golden / f"full/{name}.io.npz"))
    assert_plain_outputs(policy, io, 2e-4)
    if name == "steve1":
        assert_goals(policy, io, 2e-4)
