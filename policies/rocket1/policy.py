"""Runs a ROCKET-1 network on observations."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import scipy  # It loads ``special`` on first use.
import torch
from numpy.typing import ArrayLike

from envwrappers.actions import Action
from envwrappers.base import Observation
from envwrappers.goals import as_interaction, binary_mask
from policies import checkpoints
from policies.base import check_observation
from policies.fast.linears import pack_linears
from policies.fast.precision import Precision
from policies.frames import checked_frames
from policies.rocket1.loading import POLICY_NAME, RELEASE, load_network
from policies.rocket1.network import AnyRocket1Network
from policies.sampling import SamplingPolicy, checked_rows


@dataclass(frozen=True)
class Rocket1Inference:
    """One step's log-probabilities, (8641,) and (121,), before temperature and the nucleus."""

    buttons_logp: np.ndarray
    camera_logp: np.ndarray


class Rocket1Policy(SamplingPolicy):
    """ROCKET-1. It takes ``goal_mask`` as drawn on ``pov``, so that must be renewed at each step.

    An empty mask means that the target is out of view. The network sees neither ``goal_view`` nor
    its previous action. A ``goal_view`` other than ``pov`` or ``None`` shows that the mask is of
    another picture, and is refused.
    """

    def __init__(
        self,
        network: AnyRocket1Network,
        *,
        device: str | torch.device = "cpu",
        precision: Precision = "float32",
        temperature: float | None = None,
        nucleus: float | None = None,
    ) -> None:
        settings = network.settings
        if nucleus is not None:
            settings = replace(settings, nucleus=nucleus)
        temperature = settings.temperature if temperature is None else temperature
        super().__init__(network, device, precision, temperature)
        pack_linears(network)
        self.network = network
        self.nucleus = settings.nucleus

    @classmethod
    def load(
        cls,
        source: str | Path = RELEASE,
        device: str | torch.device = "cpu",
        precision: Precision = "float32",
        temperature: float | None = None,
        nucleus: float | None = None,
    ) -> Self:
        """Open ``"rocket1-nano"``, a checkpoint folder, a Lightning file or a hub id.

        Args:
            temperature: in place of the checkpoint's; 0 takes the likeliest action.
            nucleus: in place of the checkpoint's; 1 draws from every class.
        """
        checkpoints.require_trained(path := checkpoints.locate(source))
        network, weights_file = load_network(path)
        policy = cls(
            network, device=device, precision=precision, temperature=temperature, nucleus=nucleus
        )
        policy._note_source(weights_file)
        return policy

    def save(self, folder: str | Path) -> None:
        self._check_can_save()
        chosen = replace(self.network.settings, temperature=self.temperature, nucleus=self.nucleus)
        details = {"settings": asdict(chosen)}
        checkpoints.write_checkpoint(folder, POLICY_NAME, details, self.network.state_dict())

    def reset_rows(self, rows: ArrayLike) -> None:
        if self._memory is not None:
            chosen = checked_rows(rows, len(self._memory.age))
            self._memory = self._memory.forgetting(torch.as_tensor(chosen, device=self.device))

    def infer(self, obs: Observation) -> Rocket1Inference:
        """Advance the memory by one step, without choosing an action."""
        check_observation(obs)
        return self._infer_rows([obs])[0]

    def act_rows(
        self, observations: Sequence[Observation], prev_actions: Sequence[Action] | None = None
    ) -> list[Action]:
        rows = self._infer_rows(observations)
        return [self._draw_action(row.buttons_logp, row.camera_logp) for row in rows]

    @torch.inference_mode()
    def _infer_rows(self, observations: Sequence[Observation]) -> list[Rocket1Inference]:
        if self._memory is not None and len(observations) != (rows := len(self._memory.age)):
            raise ValueError(f"Got {len(observations)} rows after {rows}. Call reset() first.")
        views, masks, interactions = (
            torch.as_tensor(np.array(column), device=self.device)[:, None]
            for column in zip(*map(self._inputs, observations), strict=True)
        )
        latent, self._memory = self.network(views, masks, interactions, self._memory)
        heads = (logp.cpu().numpy() for logp in self.network.action_head(latent[:, 0]))
        return [Rocket1Inference(*row) for row in zip(*heads, strict=True)]

    def _inputs(self, obs: Observation) -> tuple[np.ndarray, np.ndarray, int]:
        view, mask = checked_frames(obs["pov"]), binary_mask(obs["goal_mask"])
        if mask.shape != view.shape[:2]:
            raise ValueError(
                f"ROCKET-1 needs a mask of the current frame, whose (height, width) is "
                f"{view.shape[:2]}; 'goal_mask' is {mask.shape}."
            )
        drawn_on = obs["goal_view"]
        if mask.any() and drawn_on is not None and not np.array_equal(drawn_on, view):
            raise ValueError(
                "ROCKET-1 needs the target's mask on the current frame, and this one is drawn on "
                "another picture. Wrap the environment in envwrappers.current_mask.CurrentMask. "
                "With masks of your own, set 'goal_view' to 'pov'."
            )
        interaction = int(as_interaction(obs["interaction"]))
        return self.network.resize_view(view), self.network.resize_mask(mask), interaction

    def _sample(self, scores: np.ndarray) -> int:
        if self.temperature > 0 and self.nucleus < 1:
            chances = scipy.special.softmax(scores.astype(np.float64) / self.temperature)
            inside = in_nucleus(chances, self.nucleus)
            scores = np.where(inside, scores, -np.inf)
        return super()._sample(scores)


def in_nucleus(probabilities: np.ndarray, share: float) -> np.ndarray:
    """Mark each class whose likelier classes sum to less than ``share``.

    >>> in_nucleus(np.array([0.1, 0.5, 0.1, 0.3]), 0.75).tolist()
    [False, True, False, True]
    """
    order = np.argsort(-probabilities, kind="stable")
    inside = np.empty(len(order), bool)
    inside[order] = probabilities[order].cumsum() - probabilities[order] < share
    return inside
