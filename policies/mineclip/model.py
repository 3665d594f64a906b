"""MineCLIP, which scores how well 16 frames of Minecraft fit a sentence."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from policies.blocks.released import tensors_under
from policies.checkpoints import CheckpointError, assign_weights, read_torch_file
from policies.fast.precision import checked_device
from policies.frames import checked_frames, resize_frames
from policies.mineclip.network import MineCLIPNetwork

TOKENIZER_HUB_ID = "openai/clip-vit-base-patch16"
FRAME_SIZE = (256, 160)
CLIP_FRAMES = 16

# MineCLIP's own statistics, not those of OpenAI's CLIP.
_PIXEL_MEAN, _PIXEL_STD = (0.3331, 0.3245, 0.3051), (0.2439, 0.2493, 0.2873)
_PARTS = ("clip_model.", "temporal_encoder.", "reward_head.video_")
# The towers have several names. A file has them all, or the one that its writer chose.
_REPEATS = {"reward_head.clip_model.": "clip_model.", "image_encoder.": "clip_model.vision_model."}

#: A sentence, or its token ids with the start and end tokens.
Prompt = str | Sequence[int] | np.ndarray


class MineCLIP:
    """The ``attn`` or the ``avg`` variant, from ``load``. Features are tensors on its device.

    Attributes:
        variant: ``"attn"``, which the S-BC paper uses, or ``"avg"``.
        logit_scale: what turns a cosine into a logit.
    """

    def __init__(
        self, network: MineCLIPNetwork, device: torch.device, tokenizer: str | Path
    ) -> None:
        self._network = network.eval().requires_grad_(False).to(device)
        self._device = device
        self._tokenizer_source = tokenizer
        self.variant = "attn" if len(network.temporal_encoder) else "avg"
        self.logit_scale = network.clip_model.logit_scale.exp().item()

    @classmethod
    def load(
        cls,
        path: str | Path,
        device: str | torch.device = "cpu",
        tokenizer: str | Path = TOKENIZER_HUB_ID,
    ) -> Self:
        """Open a released ``.pth``. The tokenizer, a hub id or a folder, is opened on first use."""
        file, device = Path(path).expanduser(), checked_device(device)
        content = read_torch_file(file)
        state = content.get("state_dict") if isinstance(content, dict) else None
        if not isinstance(state, dict):
            cause = "it has no 'state_dict', so it is not a MineCLIP checkpoint."
            raise CheckpointError(file, cause)
        return cls.from_tensors(tensors_under("model.", state), file, device, tokenizer)

    @classmethod
    def from_tensors(
        cls, stored: Mapping[str, Tensor], file: Path, device: torch.device, tokenizer: str | Path
    ) -> Self:
        """Take the official model's tensors, which came from this file."""
        tensors = {name: x for name, x in stored.items() if name.startswith(_PARTS)}
        for repeat, first in _REPEATS.items():
            tensors = {
                first + name: x for name, x in tensors_under(repeat, stored).items()
            } | tensors
        try:
            with torch.device("meta"):  # Shapes and no values, so none can be left random.
                network = MineCLIPNetwork(tensors)
        except KeyError as error:
            raise CheckpointError(file, f"it lacks MineCLIP's {error.args[0]}.") from error
        except (ValueError, TypeError, IndexError, RuntimeError) as error:
            raise CheckpointError(file, f"its shapes are not MineCLIP's ({error}).") from error
        assign_weights(network, tensors, file)
        vision = network.clip_model.vision_model
        if (len(vision.pos_embed) - 1) * vision.patch_pixels**2 != FRAME_SIZE[0] * FRAME_SIZE[1]:
            raise CheckpointError(file, "its patches do not tile a frame of 256x160.")
        return cls(network, device, tokenizer)

    def state_dict(self) -> dict[str, Tensor]:
        """Return what ``from_tensors`` takes."""
        return self._network.state_dict()

    @property
    def feature_size(self) -> int:
        return self._network.clip_model.text_model.projection.shape[1]

    def tokenize(self, text: str) -> list[int]:
        """Return a sentence's ids, with the start and end tokens and no padding."""
        if not text.strip():
            raise ValueError("The prompt is empty.")
        return list(self._tokenizer(text, split_special_tokens=True, verbose=False)["input_ids"])

    def encode_text(self, prompt: Prompt) -> Tensor:
        """Return (D,)."""
        text_model = self._network.clip_model.text_model
        longest, vocabulary = len(text_model.pos_embed), text_model.token_embedding.num_embeddings
        ids = np.asarray(self.tokenize(prompt) if isinstance(prompt, str) else prompt)
        if ids.ndim != 1 or ids.dtype.kind not in "iu" or not ids.size:
            raise ValueError(f"A prompt is a sentence or a list of token ids, not {prompt!r}.")
        if len(ids) > longest:
            raise ValueError(f"The prompt has {len(ids)} tokens, and MineCLIP reads {longest}.")
        if ids.min() < 0 or ids.max() != vocabulary - 1:
            raise ValueError(
                f"Token ids run from 0 to the end token, {vocabulary - 1}, and use it."
            )
        # The official code pads with zeros, which the end token cannot see under a causal mask.
        return text_model(torch.tensor(ids[None], dtype=torch.long, device=self._device))[0]

    def encode_frames(self, frames: ArrayLike) -> Tensor:
        """Turn uint8 RGB (T, height, width, 3), of any size, into (T, D), each frame alone."""
        resized = resize_frames(checked_frames(frames, "T"), FRAME_SIZE, antialias=False)
        pixels = torch.as_tensor(resized, device=self._device) / 255
        pixels = (pixels - pixels.new_tensor(_PIXEL_MEAN)) / pixels.new_tensor(_PIXEL_STD)
        return self._network.clip_model.vision_model(pixels.permute(0, 3, 1, 2))

    def encode_clips(self, frame_features: Tensor) -> Tensor:
        """Turn (clips, frames, D) into (clips, D), as the official ``encode_video`` does."""
        if frame_features.ndim != 3 or not frame_features.shape[1]:
            shape = tuple(frame_features.shape)
            raise ValueError(f"Clips are (clips, frames, D), with a frame or more; got {shape}.")
        return self._network.clip_features(frame_features)

    def cosines(self, clip_features: Tensor, text_features: Tensor) -> Tensor:
        """Compare (clips, D), through the adapter, with (texts, D), and return (clips, texts)."""
        return self._network.cosines(clip_features, text_features)

    @functools.cached_property
    def _tokenizer(self) -> Any:
        try:
            from transformers import CLIPTokenizer
        except ImportError as error:
            message = "A text prompt needs transformers: pip install 'crossview[hub]'"
            raise ImportError(message) from error
        source = str(Path(self._tokenizer_source).expanduser())
        try:
            tokenizer = CLIPTokenizer.from_pretrained(source)
        except (OSError, ValueError, TypeError) as error:
            raise CheckpointError(source, f"it gave no CLIP tokenizer ({error}).") from error
        vocabulary = self._network.clip_model.text_model.token_embedding.num_embeddings
        if len(tokenizer) != vocabulary:
            cause = f"this tokenizer has {len(tokenizer):,} entries, and the model {vocabulary:,}."
            # transformers makes an empty tokenizer, with no error, when it finds no vocabulary.
            raise CheckpointError(source, f"{cause} Its files are missing, or are not CLIP's.")
        return tokenizer
