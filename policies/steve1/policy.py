"""Runs STEVE-1 on frames and a prompt."""

from __future__ import annotations

import functools
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from policies import checkpoints
from policies.fast.precision import Precision, checked_device
from policies.frames import resize_frames
from policies.mineclip import CLIP_FRAMES, FRAME_SIZE, MineCLIP, Prompt
from policies.prompted import PromptedPolicy, Video, video_frames
from policies.steve1.loading import RELEASE, Checkpoint, load_checkpoint, save_checkpoint
from policies.steve1.network import Prior


class Steve1Policy(PromptedPolicy):
    """STEVE-1. Until it gets a prompt, its goal is the zero vector, which means none."""

    title = "STEVE-1"
    reads_text = True

    def __init__(
        self,
        checkpoint: Checkpoint,
        *,
        device: str | torch.device = "cpu",
        precision: Precision = "float32",
        guidance: float | None = None,
        temperature: float | None = None,
    ) -> None:
        self._checkpoint, self.network = checkpoint, checkpoint.network
        self._goal: Tensor | None = None
        #: A text whose goal is drawn anew for each episode.
        self._text_feature: Tensor | None = None
        guidance = checkpoint.guidance if guidance is None else guidance
        own_temperature = self.network.vpt.settings.temperature
        super().__init__(self.network, own_temperature, device, precision, guidance, temperature)

    @classmethod
    def load(
        cls,
        source: str | Path = RELEASE,
        device: str | torch.device = "cpu",
        precision: Precision = "float32",
        guidance: float | None = None,
        temperature: float | None = None,
        *,
        prior: str | Path | None = None,
        mineclip: str | Path | None = None,
        tokenizer: str | Path | None = None,
        text: Prompt | None = None,
        video: Video | None = None,
    ) -> Self:
        """Open the authors' ``.weights`` or their folder, MineStudio's layout, or our checkpoint.

        Args:
            guidance: k. Actions are scored (1 + k) log p(goal) minus k log p(no goal). By default
                6 for the authors' files and 4 for MineStudio's, as each of them has it.
            temperature: in place of the checkpoint's; 0 takes the likeliest action.
            prior, mineclip: their files, if those are not inside the checkpoint or beside it.
            tokenizer: CLIP's, as a hub id or a folder; by default the one beside the weights, or
                else OpenAI's. It is opened for the first text.
            text, video: a first prompt.
        """
        prior_file, mineclip_file = (Path(x).expanduser() if x else None for x in (prior, mineclip))
        checkpoint = load_checkpoint(
            checkpoints.locate(source), prior_file, mineclip_file, checked_device(device), tokenizer
        )
        policy = cls(
            checkpoint,
            device=device,
            precision=precision,
            guidance=guidance,
            temperature=temperature,
        )
        if text is not None or video is not None:
            policy.set_prompt(text=text, video=video)
            policy.is_loaded_with_prompt = True
        policy._note_source(checkpoint.files[0])
        policy._note_files(*checkpoint.files[1:], video)
        return policy

    def save(self, folder: str | Path) -> None:
        self._check_can_save()
        save_checkpoint(replace(self._checkpoint, guidance=self.guidance), self.temperature, folder)

    def reset(self, seed: int | np.random.Generator | None = None) -> None:
        super().reset(seed)
        if self._text_feature is not None:
            self._goal = None

    @property
    def embedding(self) -> np.ndarray:
        """The goal in force, which ``set_prompt(embedding=)`` takes."""
        return self._codes()[0].cpu().numpy().copy()

    @torch.inference_mode()
    def set_prompt(
        self,
        text: Prompt | None = None,
        *,
        video: Video | None = None,
        embedding: ArrayLike | None = None,
        noise: ArrayLike | None = None,
    ) -> None:
        """Follow one of these from the next step on.

        Args:
            text: a sentence, or its token ids. The prior turns it into a goal.
            video: its last 16 frames are the goal, as the end of a behaviour was in training.
            embedding: a MineCLIP clip's feature, before the adapter and not normalised.
            noise: the prior's, such as 0. By default it is drawn for each episode, by its seed.
        """
        if sum(each is not None for each in (text, video, embedding)) != 1:
            raise ValueError("Give one of text=, video= and embedding=.")
        if noise is not None and text is None:
            raise ValueError("noise= goes only with text=.")
        feature = goal = None
        if embedding is not None:
            goal = self._vector("embedding", embedding, self.network.goal_size)
        elif video is not None:
            resize = functools.partial(resize_frames, size=FRAME_SIZE, antialias=False)
            frames = video_frames(video, CLIP_FRAMES, resize, from_end=True)
            goal = self._mineclip.encode_clips(self._mineclip.encode_frames(frames)[None])[0]
        elif text is not None:
            prior, feature = self._prior, self._mineclip.encode_text(text)
            if noise is not None:
                spread = np.full(prior.noise_size, noise) if np.ndim(noise) == 0 else noise
                feature, goal = (
                    None,
                    prior(feature, self._vector("noise", spread, prior.noise_size)),
                )
        self._text_feature, self._goal = feature, goal

    def _codes(self) -> list[Tensor]:
        if self._goal is None and self._text_feature is not None:
            noise = self._rng.standard_normal(self._prior.noise_size, np.float32)
            self._goal = self._prior(self._text_feature, torch.as_tensor(noise, device=self.device))
        no_goal = torch.zeros(self.network.goal_size, device=self.device)
        return [no_goal if self._goal is None else self._goal, no_goal][: self._passes]

    def _vector(self, name: str, values: ArrayLike, size: int) -> Tensor:
        array = np.asarray(values.detach().cpu() if isinstance(values, Tensor) else values)
        if array.dtype.kind not in "fiu" or array.shape not in ((size,), (1, size)):
            raise ValueError(f"{name} is {size} numbers; got {array.dtype} {array.shape}.")
        vector = torch.tensor(array.ravel(), dtype=torch.float32, device=self.device)
        if not vector.isfinite().all():
            raise ValueError(f"{name} holds NaN or infinity.")
        return vector

    @property
    def _mineclip(self) -> MineCLIP:
        if self._checkpoint.mineclip is None:
            raise ValueError(
                "A text or a video needs MineCLIP. Put attn.pth beside STEVE-1's weights, or "
                "load them with mineclip=FILE."
            )
        return self._checkpoint.mineclip

    @property
    def _prior(self) -> Prior:
        if self._checkpoint.prior is None:
            raise ValueError(
                "A text needs the prior. Put steve1_prior.pt beside STEVE-1's weights, or load "
                "them with prior=FILE."
            )
        return self._checkpoint.prior
