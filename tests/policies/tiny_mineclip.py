"""A tiny MineCLIP with seeded weights, and its tokenizer."""

import json
import string

import torch

from tests.policies.seeded_weights import seeded_tensor

WIDTH, VOCABULARY = 64, 60


def _layer(name, *shape):
    return {f"{name}.weight": shape, f"{name}.bias": shape[:1]}


def _tower(prefix, positions, norms, own):
    shapes = {"pos_embed": (positions, WIDTH), "projection": (WIDTH, WIDTH), **own}
    for norm in (*norms, "blocks.0.ln_1", "blocks.0.ln_2"):
        shapes |= _layer(norm, WIDTH)
    shapes["blocks.0.attn.in_proj_weight"] = (3 * WIDTH, WIDTH)
    shapes["blocks.0.attn.in_proj_bias"] = (3 * WIDTH,)
    shapes |= _layer("blocks.0.attn.out_proj", WIDTH, WIDTH)
    shapes |= _layer("blocks.0.mlp.c_fc", 96, WIDTH) | _layer("blocks.0.mlp.c_proj", WIDTH, 96)
    return {prefix + name: shape for name, shape in shapes.items()}


def _temporal():
    layers = "attn_layers.layers"
    shapes = {"pos_emb.emb.weight": (32, WIDTH)}
    for norm in ("norm", f"{layers}.0.0.0", f"{layers}.1.0.0"):
        shapes |= _layer(norm, WIDTH)
    shapes |= {f"{layers}.0.1.to_{part}.weight": (128, WIDTH) for part in "qkv"}
    shapes[f"{layers}.0.1.to_out.weight"] = (WIDTH, 128)
    shapes |= _layer(f"{layers}.1.1.net.0.proj", 160, WIDTH)
    shapes |= _layer(f"{layers}.1.1.net.3", WIDTH, 80)
    return {f"temporal_encoder.attn.model.{name}": shape for name, shape in shapes.items()}


def tensors():
    """A small ``attn`` variant under the released names, with weights that follow from them."""
    vision = {"cls_token": (WIDTH,), "conv1.weight": (WIDTH, 3, 32, 32)}
    text = {"token_embedding.weight": (VOCABULARY, WIDTH)}
    shapes = {
        **_tower("clip_model.vision_model.", 41, ("ln_pre", "ln_post"), vision),
        **_tower("clip_model.text_model.", 77, ("ln_final",), text),
        **_temporal(),
        **_layer("reward_head.video_adapter.0", 48, WIDTH),
        **_layer("reward_head.video_adapter.3", WIDTH, 48),
    }
    found = {name: torch.tensor(seeded_tensor(name, shape)) for name, shape in shapes.items()}
    found["clip_model.logit_scale"] = torch.tensor(20.0).log()
    found["reward_head.video_residual_weight"] = torch.tensor(0.5)
    return {f"model.{name}": tensor for name, tensor in found.items()}


def write_tokenizer(folder, extra=4):
    letters = list(string.ascii_lowercase)
    words = [*letters, *(f"{letter}</w>" for letter in letters), "di", "dig</w>"]
    words += [*"1234567"[:extra], "<|startoftext|>", "<|endoftext|>"]
    (folder / "vocab.json").write_text(json.dumps({word: id for id, word in enumerate(words)}))
    (folder / "merges.txt").write_text("#version: 0.2\nd i\ndi g</w>\n")
    return folder
