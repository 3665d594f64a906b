"""Weights that follow from their names, as those behind the full-size golden files do."""

import zlib

import numpy as np


def seeded_tensor(key, shape):
    """Rebuild a full-size golden weight from its name."""
    if key.startswith("value_head."):
        return np.zeros(shape, np.float32)  # Acting does not use it.
    noise = np.random.RandomState(zlib.crc32(key.encode())).standard_normal(shape)
    fan_in = np.prod(shape[1:]) ** 0.5
    embeddings = ("cls_token", "pos_embed")
    if key.startswith("mask_backbone.") and key.endswith((*embeddings, "patch_embed.proj.bias")):
        value = 0.02 * noise
    elif key.endswith(
        (*embeddings, "view_cls_tokens", "dropout_embedding", "b_nd", "interaction.weight")
    ):
        value = 0.5 * noise
    elif len(shape) == 1 and key.endswith("weight"):
        value = 1 + 0.2 * noise
    elif len(shape) == 1 or "action_embedding_layer" in key:
        value = 0.1 * noise
    else:
        value = (2 if key.endswith(("q_layer.weight", "k_layer.weight")) else 1) * noise / fan_in
    return value.astype(np.float32)
