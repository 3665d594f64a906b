"""Runs a ROCKET-2 network on observations."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from envwrappers.actions import Action, complete_action
from envwrappers.base import Observation
from envwrappers.goals import Goal, binary_mask
from policies import checkpoints
from policies.base import check_observation
from policies.fast.linears import pack_linears
from policies.fast.precision import Precision
from policies.rocket2.backbone import own_tensors
from policies.rocket2.loading import POLICY_NAME, load_network
from policies.rocket2.network import ACTION_VECTOR_SIZE, Rocket2Network, action_vector
from policies.rocket2.step import Step
from policies.sampling import SamplingPolicy, check_not_negative, checked_rows


@dataclass(frozen=True)
class Inference:
    """One step's outputs. Positions are fractions of the frame from its top left, unclamped.

    Attributes:
        buttons_logp: (8641,) log-probabilities, after guidance and before temperature.
        camera_logp: (121,) likewise.
        visibility: the probability that the target is in view.
        point: the target's centre, (x, y).
        bbox: (left, top, right, bottom).
    """

    buttons_logp: np.ndarray
    camera_logp: np.ndarray
    visibility: np.floating
    point: np.ndarray
    bbox: np.ndarray


@dataclass(frozen=True)
class _EncodedGoal:
    view: np.ndarray
    mask: np.ndarray
    interaction: int
    code: Tensor

    def is_shown_in(self, obs: Observation) -> bool:
        return (
            np.array_equal(self.interaction, obs["interaction"])
            and np.array_equal(self.mask, obs["goal_mask"])
            and np.array_equal(self.view, obs["goal_view"])
        )


class Rocket2Policy(SamplingPolicy):
    """ROCKET-2. Changing the goal keeps the memory; ``reset`` clears it.

    Attributes:
        last_inference: the outputs behind the latest action of the first row.
    """

    def __init__(
        self,
        network: Rocket2Network,
        *,
        device: str | torch.device = "cpu",
        precision: Precision = "float32",
        guidance: float = 0.0,
        temperature: float | None = None,
    ) -> None:
        check_not_negative("guidance", guidance)
        temperature = network.settings.temperature if temperature is None else temperature
        self._step: Step | None = None
        super().__init__(network, device, precision, temperature)
        pack_linears(network)
        self.network = network
        self._guidance = guidance

    def __copy__(self) -> Self:
        """Share the network, and go on from the same memory, apart."""
        return copy.deepcopy(self, {id(self.network): self.network})

    @classmethod
    def load(
        cls,
        source: str | Path = "nano",
        device: str | torch.device = "cpu",
        precision: Precision = "float32",
        guidance: float = 0.0,
        temperature: float | None = None,
    ) -> Self:
        """Open ``"small"``, ``"nano"``, ``"dino"``, a folder, a Lightning file or a hub id.

        Args:
            guidance: classifier-free guidance k. Actions are scored (1 + k) log p(goal) minus
                k log p(no goal). The paper uses none; the release's demo starts at 1.5.
            temperature: in place of the checkpoint's; 0 takes the likeliest action.
        """
        checkpoints.require_trained(path := checkpoints.locate(source))
        network, weights_file = load_network(path)
        policy = cls(
            network, device=device, precision=precision, guidance=guidance, temperature=temperature
        )
        policy._note_source(weights_file)
        return policy

    @property
    def guidance(self) -> float:
        return self._guidance

    def save(self, folder: str | Path) -> None:
        self._check_can_save()
        settings = replace(self.network.settings, temperature=self.temperature)
        save_network(self.network, folder, settings=asdict(settings))

    @torch.inference_mode()
    def reset(self, seed: int | np.random.Generator | None = None) -> None:
        super().reset(seed)
        if self._step is not None:  # It is kept, as a GPU's graph is slow to make.
            self._step.clear()
        self._goals: dict[int, _EncodedGoal] = {}
        self._last_actions: np.ndarray | None = None
        self.last_inference: Inference | None = None

    @torch.inference_mode()
    def reset_rows(self, rows: ArrayLike) -> None:
        if self._step is not None and self._last_actions is not None:
            chosen = checked_rows(rows, self._step.rows)
            self._step.forget(chosen)
            self._last_actions[chosen] = 0

    def infer(self, obs: Observation, prev_action: Action | None = None) -> Inference:
        """Advance the memory by one step, without choosing an action."""
        check_observation(obs)
        return self._infer_rows([obs], None if prev_action is None else [prev_action])[0]

    @torch.inference_mode()
    def landmark_attention(self, obs: Observation, landmark: ArrayLike) -> np.ndarray:
        """Return where a part of the current frame attends in the goal view. Memory is untouched.

        Args:
            landmark: a mask on ``obs["pov"]``. Each patch counts by how much of it is marked.

        Returns:
            (rows, columns) over the goal view: each patch's share of the attention.
        """
        check_observation(obs)
        vision, mask = self.network.vision, binary_mask(landmark)
        if mask.shape != np.shape(obs["pov"])[:2] or not mask.any():
            raise ValueError(
                f"The landmark's mask must mark a part of 'pov', which is {np.shape(obs['pov'])}; "
                f"it is {mask.shape}, with {mask.sum()} pixels marked."
            )
        goal = self._encode_goal(obs["goal_view"], obs["goal_mask"], obs["interaction"])
        views = [vision.resize_view(np.asarray(view)) for view in (obs["pov"], goal.view[..., :3])]
        frame, goal_view = vision.encode_views(self._tensor(np.stack(views)))
        attention = vision.attention_across_views(frame, goal_view, goal.code).cpu().numpy()
        marked = cv2.resize(mask.astype(np.float32), vision.grid_size, interpolation=cv2.INTER_AREA)
        return (marked.ravel() @ attention / marked.sum()).reshape(marked.shape)

    def act_rows(
        self, observations: Sequence[Observation], prev_actions: Sequence[Action] | None = None
    ) -> list[Action]:
        actions = [
            self._draw_action(row.buttons_logp, row.camera_logp)
            for row in self._infer_rows(observations, prev_actions)
        ]
        self._last_actions = np.stack([action_vector(action) for action in actions])
        return actions

    @torch.inference_mode()
    def _infer_rows(
        self, observations: Sequence[Observation], prev_actions: Sequence[Action] | None
    ) -> list[Inference]:
        if not (rows := len(observations)):
            raise ValueError("Got no observations; a batch has at least one row.")
        if self._last_actions is not None and rows != len(self._last_actions):
            raise ValueError(
                f"Got {rows} rows after {len(self._last_actions)}. Call reset() first."
            )
        standing_still = np.zeros((rows, ACTION_VECTOR_SIZE), np.float32)
        if prev_actions is None:
            previous = standing_still if self._last_actions is None else self._last_actions
        elif len(prev_actions) == rows:
            previous = np.stack([action_vector(complete_action(each)) for each in prev_actions])
        else:
            raise ValueError(f"Got {len(prev_actions)} previous actions for {rows} rows.")
        step = self._step_towards(observations)
        resize = self.network.vision.resize_view
        views = np.stack([resize(np.asarray(obs["pov"])) for obs in observations])
        inferences = [Inference(*row) for row in zip(*step(views, previous), strict=True)]
        self._last_actions, self.last_inference = standing_still, inferences[0]
        return inferences

    def _step_towards(self, observations: Sequence[Observation]) -> Step:
        """Return the step for this many rows, with the goals that they show."""
        if self._step is None or self._step.rows != len(observations):
            self._step, self._goals = None, {}
        for row, obs in enumerate(observations):
            if row not in self._goals or not self._goals[row].is_shown_in(obs):
                goal = self._encode_goal(obs["goal_view"], obs["goal_mask"], obs["interaction"])
                if self._step is None:
                    self._step = Step(self.network, len(observations), goal.code, self._guidance)
                if self._guidance and not self._goals:  # Anew, as the weights may have changed.
                    self._step.set_no_goal(self._encode_goal(*_NO_GOAL).code)
                self._step.set_goal(row, goal.code, goal.interaction)
                self._goals[row] = goal
        assert self._step is not None
        return self._step

    @torch.inference_mode()
    def _encode_goal(self, view: ArrayLike, mask: ArrayLike, interaction: Any) -> _EncodedGoal:
        goal, vision = Goal(view, mask, interaction), self.network.vision
        features = vision.encode_views(self._tensor(vision.resize_view(goal.view)[None]))
        code = vision.encode_goals(features, self._tensor(vision.resize_mask(goal.mask)[None]))
        return _EncodedGoal(np.array(view), np.array(mask), int(goal.interaction), code[0])

    def _tensor(self, values: Any) -> Tensor:
        return torch.as_tensor(values, device=self.device)


def save_network(network: Rocket2Network, folder: str | Path, **details: Any) -> None:
    """Write a checkpoint, with any further details of where it came from."""
    details = {"settings": asdict(network.settings), **details}
    checkpoints.write_checkpoint(folder, POLICY_NAME, details, own_tensors(network))


_NO_GOAL = (np.zeros((1, 1, 3), np.uint8), np.zeros((1, 1), np.uint8), 0)
