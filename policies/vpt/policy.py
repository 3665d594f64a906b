"""Runs a VPT network on observations."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import ArrayLike

from envwrappers.actions import Action
from envwrappers.base import Observation
from policies.fast.precision import Precision
from policies.frames import checked_frames
from policies.sampling import SamplingPolicy, checked_rows
from policies.vpt.loading import DEFAULT_SOURCE, POLICY_NAME, load_checkpoint, save_network
from policies.vpt.network import VPTNetwork


class VPTPolicy(SamplingPolicy):
    """VPT. It sees ``pov`` alone: neither the goal nor its previous action.

    Attributes:
        policy_name: what ``save`` writes as the checkpoint's policy. A subclass sets its own.
        details: what the checkpoint says of its training. ``save`` keeps them.
    """

    policy_name: ClassVar[str] = POLICY_NAME

    def __init__(
        self,
        network: VPTNetwork,
        *,
        device: str | torch.device = "cpu",
        precision: Precision = "float32",
        temperature: float | None = None,
    ) -> None:
        temperature = network.settings.temperature if temperature is None else temperature
        super().__init__(network, device, precision, temperature)
        self.network = network
        self.details: dict[str, Any] = {}

    @classmethod
    def load(
        cls,
        source: str | Path = DEFAULT_SOURCE,
        device: str | torch.device = "cpu",
        precision: Precision = "float32",
        temperature: float | None = None,
    ) -> Self:
        """Open ``"vpt-nano"``, a checkpoint, OpenAI's or MineStudio's files, or a hub id.

        Args:
            temperature: in place of the checkpoint's; 0 takes the likeliest action.
        """
        checkpoint = load_checkpoint(source)
        policy = cls(
            checkpoint.network, device=device, precision=precision, temperature=temperature
        )
        policy._note_source(checkpoint.weights_file)
        policy.details = dict(checkpoint.details)
        return policy

    def save(self, folder: str | Path) -> None:
        self._check_can_save()
        settings = asdict(replace(self.network.settings, temperature=self.temperature))
        save_network(self.network, folder, self.policy_name, **self.details, settings=settings)

    def reset_rows(self, rows: ArrayLike) -> None:
        if self._memory is not None:
            chosen = checked_rows(rows, len(self._memory.age))
            self._memory = self._memory.forgetting(torch.as_tensor(chosen, device=self.device))

    @torch.inference_mode()
    def act_rows(
        self, observations: Sequence[Observation], prev_actions: Sequence[Action] | None = None
    ) -> list[Action]:
        if self._memory is not None and len(observations) != (rows := len(self._memory.age)):
            raise ValueError(f"Got {len(observations)} rows after {rows}. Call reset() first.")
        frames = np.stack([self.network.resize(checked_frames(obs["pov"])) for obs in observations])
        latent, self._memory = self.network(
            torch.as_tensor(frames[:, None], device=self.device), self._memory
        )
        buttons, camera = (x.cpu().numpy() for x in self.network.head.logits(latent[:, 0]))
        return [self._draw_action(*scores) for scores in zip(buttons, camera, strict=True)]
