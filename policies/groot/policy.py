"""Runs a GROOT network on frames and a reference video."""

from __future__ import annotations

from dataclasses import asdict, replace
from pathlib import Path
from typing import Self

import torch
from torch import Tensor

from policies import checkpoints
from policies.fast.precision import Precision
from policies.groot.loading import POLICY_NAME, RELEASE, AnyGrootNetwork, load_network
from policies.prompted import PromptedPolicy, Video, video_frames


class GrootPolicy(PromptedPolicy):
    """GROOT-1. It was never trained without a reference, so it does not act without one."""

    title = "GROOT-1"

    def __init__(
        self,
        network: AnyGrootNetwork,
        *,
        device: str | torch.device = "cpu",
        precision: Precision = "float32",
        guidance: float = 0.0,
        temperature: float | None = None,
    ) -> None:
        own_temperature = network.settings.temperature
        super().__init__(network, own_temperature, device, precision, guidance, temperature)
        self.network = network
        self._reference: Tensor | None = None
        self._baseline: Tensor | None = None

    @classmethod
    def load(
        cls,
        source: str | Path = RELEASE,
        device: str | torch.device = "cpu",
        precision: Precision = "float32",
        guidance: float = 0.0,
        temperature: float | None = None,
        *,
        video: Video | None = None,
        baseline: Video | None = None,
    ) -> Self:
        """Open MineStudio's hub layout or Lightning file, a hub id, or our checkpoint.

        Args:
            guidance: k. Actions are scored (1 + k) log p(video) minus k log p(baseline).
            temperature: in place of the checkpoint's; 0 takes the likeliest action.
            video: a first reference.
            baseline: a video of play with no aim, which guidance needs.
        """
        checkpoints.require_trained(path := checkpoints.locate(source))
        network, weights_file = load_network(path)
        policy = cls(
            network, device=device, precision=precision, guidance=guidance, temperature=temperature
        )
        if video is not None or baseline is not None:
            policy.set_prompt(video, baseline=baseline)
        policy.is_loaded_with_prompt = video is not None
        policy._note_source(weights_file)
        policy._note_files(video, baseline)
        return policy

    def save(self, folder: str | Path) -> None:
        self._check_can_save()
        settings = asdict(replace(self.network.settings, temperature=self.temperature))
        tensors = self.network.state_dict()
        checkpoints.write_checkpoint(folder, POLICY_NAME, {"settings": settings}, tensors)

    def set_prompt(self, video: Video | None = None, *, baseline: Video | None = None) -> None:
        """Follow a video from the next step on. The release reads its first 128 frames.

        Args:
            baseline: what guidance steers away from. It stays until it is given again.
        """
        if video is None and baseline is None:
            raise ValueError("Give video=, as a file or as uint8 frames.")
        self._reference, self._baseline = (
            self._reference if video is None else self._encode(video),
            self._baseline if baseline is None else self._encode(baseline),
        )

    @torch.inference_mode()
    def _encode(self, video: Video) -> Tensor:
        frames = video_frames(video, self.network.settings.reference_frames, self.network.resize)
        return self.network.encode_reference(torch.as_tensor(frames, device=self.device))

    def _codes(self) -> list[Tensor]:
        if self._reference is None:
            raise ValueError("GROOT-1 needs a reference video. Give set_prompt or load a video=.")
        if not self.guidance:
            return [self._reference]
        if self._baseline is None:
            raise ValueError(
                "GROOT-1's guidance steers away from a second video, of play with no aim. "
                "Give set_prompt or load a baseline=, or leave guidance at 0."
            )
        return [self._reference, self._baseline]
