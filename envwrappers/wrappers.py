"""Other views of the common interface, for code that wants integer actions."""

from __future__ import annotations

from typing import Any

import cv2
import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.utils import RecordConstructorArgs
from numpy.typing import ArrayLike

from envwrappers import codec
from envwrappers.actions import Action, complete_action, make_action_space, noop_action
from envwrappers.base import Observation, checked_resolution
from envwrappers.goals import Interaction, binary_mask, resize_mask

_FLAT_GROUPS = tuple(group for group in codec.BUTTON_GROUPS if group != ("drop",))
#: How many values each of the flat view's nine choices has.
FLAT_ACTION_SIZES = [len(group) + 1 for group in _FLAT_GROUPS] + [codec.CAMERA_BINS] * 2
FLAT_RESOLUTION = (128, 72)
_FLAT_ACTIONS = spaces.MultiDiscrete(FLAT_ACTION_SIZES)


class VPTActions(gym.ActionWrapper[Observation, np.ndarray, Action], RecordConstructorArgs):
    """Takes VPT's actions: a pair (buttons, camera) out of 8,641 x 121."""

    def __init__(self, env: gym.Env[Observation, Action]) -> None:
        RecordConstructorArgs.__init__(self)
        super().__init__(_with_common_actions(env))
        self.action_space = spaces.MultiDiscrete([codec.BUTTON_CLASSES, codec.CAMERA_CLASSES])

    def action(self, action: np.ndarray) -> Action:
        return codec.decode_action(*_choices(action, self.action_space))


class FlatView(gym.Wrapper[Observation, Any, Observation, Any], RecordConstructorArgs):
    """Actions and observations that stable-baselines3's ``MultiInputPolicy`` takes as they are.

    An action is nine choices, with 0 pressing nothing: hotbar slot; forward or back; left or
    right; sprint or sneak; use; attack; jump; then VPT's pitch and yaw bins, with 5 still.
    Images are resized, the mask becomes a one-channel 0/255 image, and the interaction is one-hot,
    since only arrays can be stacked or normalised. A judged episode ends with
    ``info["is_success"]``, from which stable-baselines3 logs its success rates.

    Args:
        resolution: (width, height) of the images. Rollout buffers hold thousands of them.
    """

    def __init__(
        self, env: gym.Env[Observation, Action], resolution: tuple[int, int] = FLAT_RESOLUTION
    ) -> None:
        RecordConstructorArgs.__init__(self, resolution=resolution)
        super().__init__(_with_common_actions(env))
        self._size = width, height = checked_resolution(resolution)
        self.action_space = spaces.MultiDiscrete(FLAT_ACTION_SIZES)
        self.observation_space = spaces.Dict(
            pov=spaces.Box(0, 255, (height, width, 3), np.uint8),
            goal_view=spaces.Box(0, 255, (height, width, 3), np.uint8),
            goal_mask=spaces.Box(0, 255, (height, width, 1), np.uint8),
            interaction=spaces.Box(0, 1, (len(Interaction),), np.float32),
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        obs, info = self.env.reset(seed=seed, options=options)
        return to_flat_observation(obs, self._size), info

    def step(self, action: np.ndarray) -> tuple[Observation, Any, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(from_flat_action(action))
        if (terminated or truncated) and info.get("success") is not None:
            info = {**info, "is_success": info["success"]}
        return to_flat_observation(obs, self._size), reward, terminated, truncated, info


def to_flat_observation(
    obs: Observation, resolution: tuple[int, int] = FLAT_RESOLUTION
) -> Observation:
    """Return a common observation as ``FlatView`` shows it, at this (width, height)."""
    size = checked_resolution(resolution)
    return {
        "pov": cv2.resize(obs["pov"], size, interpolation=cv2.INTER_AREA),
        "goal_view": cv2.resize(obs["goal_view"], size, interpolation=cv2.INTER_AREA),
        "goal_mask": 255 * resize_mask(obs["goal_mask"], *size)[..., None],
        "interaction": np.eye(len(Interaction), dtype=np.float32)[obs["interaction"]],
    }


def from_flat_observation(flat: Observation) -> Observation:
    """Return the common observation, at the flat view's resolution."""
    if np.shape(flat["interaction"]) != (len(Interaction),) or np.shape(flat["pov"])[2:] != (3,):
        raise ValueError("Expected one flat observation: not batched, stacked or transposed.")
    return {
        "pov": np.array(flat["pov"]),
        "goal_view": np.array(flat["goal_view"]),
        "goal_mask": binary_mask(flat["goal_mask"]),
        "interaction": np.int64(np.argmax(flat["interaction"])),
    }


def to_flat_action(action: Action) -> np.ndarray:
    """Return the nine choices nearest to an action. Keys that they lack are dropped.

    >>> to_flat_action({"back": 1, "attack": 1, "camera": [0, 10]}).tolist()
    [0, 2, 0, 0, 0, 1, 0, 5, 10]
    """
    whole = complete_action(action) | {"inventory": 0}  # The codec lets it displace all else.
    kept = codec.decode_action(*codec.encode_action(whole))
    digits = [sum(n * kept[key] for n, key in enumerate(group, 1)) for group in _FLAT_GROUPS]
    return np.array([*digits, *codec.degrees_to_bins(whole["camera"])], np.int64)


def from_flat_action(choices: ArrayLike) -> Action:
    """Return the whole common action for the flat view's nine choices."""
    *digits, pitch_bin, yaw_bin = _choices(choices, _FLAT_ACTIONS)
    pressed = {x[digit - 1]: 1 for x, digit in zip(_FLAT_GROUPS, digits, strict=True) if digit}
    camera = codec.bins_to_degrees([pitch_bin, yaw_bin]).astype(np.float32)
    return noop_action() | pressed | {"camera": camera}


def _with_common_actions(env: gym.Env[Observation, Action]) -> gym.Env[Observation, Any]:
    if env.action_space != make_action_space():
        raise ValueError(f"This wrapper needs the common action dict, not {env.action_space}.")
    return env


def _choices(action: Any, space: spaces.Space[Any]) -> list[int]:
    values = np.asarray(action)
    if values.dtype.kind not in "iu" or not space.contains(values.astype(np.int64)):
        raise ValueError(f"Expected whole numbers within {space}, not {action!r}.")
    return values.tolist()
