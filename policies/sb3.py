"""Plays an agent that stable-baselines3 trained on ``FlatView``: ``policies.load("ppo.zip")``."""

from __future__ import annotations

import warnings
import zipfile
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import ArrayLike
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import is_image_space_channels_first
from stable_baselines3.common.save_util import load_from_zip_file

from envwrappers.actions import Action
from envwrappers.base import Observation
from envwrappers.goals import Interaction
from envwrappers.runtime.identity import file_digest, identity_of
from envwrappers.runtime.neighbours import allow_imports_from
from envwrappers.wrappers import (
    FLAT_ACTION_SIZES,
    FLAT_RESOLUTION,
    from_flat_action,
    to_flat_observation,
)
from policies.base import Policy
from policies.checkpoints import CheckpointError

_CHANNELS = {"pov": 3, "goal_view": 3, "goal_mask": 1, "interaction": len(Interaction)}


class SB3Policy(Policy):
    """The resolution, and any ``VecFrameStack``, are read from the agent's observation space.

    Args:
        deterministic: take the likeliest choices, in place of sampling as in training.
    """

    def __init__(self, network: BasePolicy, deterministic: bool = False) -> None:
        if network.action_space != spaces.MultiDiscrete(FLAT_ACTION_SIZES):
            raise ValueError(f"its actions are {network.action_space}, and not FlatView's")
        self.network, self.deterministic = network, deterministic
        self._keys, self._resolution, self._stacked = _layout_of(network.observation_space)
        self._rng = np.random.default_rng()
        self.reset()

    @classmethod
    def load(cls, source: str | Path, device: str = "cpu", deterministic: bool = False) -> Self:
        """Open a local file. It holds pickles, which run code, so the hub is never asked."""
        file = Path(source).expanduser()
        if not file.is_file():
            cause = "there is no such file. A .zip runs code, so it loads only from a local path."
            raise CheckpointError(source, cause)
        for folder in (Path.cwd(), file.absolute().parent):  # For a features extractor's module.
            allow_imports_from(folder)
        try:
            policy = cls(_read_network(file, device), deterministic)
        except Exception as error:  # pickle documents no closed list of errors.
            raise CheckpointError(file, f"{str(error).rstrip('.')}.") from error
        policy.checkpoint_sha256 = file_digest(file)
        policy._config_sha256 = identity_of(deterministic)
        return policy

    def save(self, folder: str | Path) -> None:
        raise ValueError("A stable-baselines3 agent is kept as its own .zip. Copy that.")

    def reset(self, seed: int | None = None) -> None:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        self._histories: list[deque[Observation]] = []
        self._state: Any = None

    def reset_rows(self, rows: ArrayLike) -> None:
        for history, is_new in zip(self._histories, np.asarray(rows), strict=False):
            if is_new:
                history.clear()

    def act_rows(
        self, observations: Sequence[Observation], prev_actions: Sequence[Action] | None = None
    ) -> list[Action]:
        self._histories = self._histories or [deque(maxlen=self._stacked) for _ in observations]
        starts = np.array([not history for history in self._histories])
        for history, obs in zip(self._histories, observations, strict=True):
            flat = to_flat_observation(obs, self._resolution)
            if not history:  # VecFrameStack begins with zeros.
                history += [{key: np.zeros_like(x) for key, x in flat.items()}] * self._stacked
            history.append(flat)
        batch = {
            key: np.stack([np.concatenate([x[key] for x in row], -1) for row in self._histories])
            for key in self._keys
        }
        # It samples from torch's global generator, which other policies must not disturb.
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(int(self._rng.integers(2**63)))
            choices, self._state = self.network.predict(
                batch, self._state, starts, self.deterministic
            )
        return [*map(from_flat_action, choices)]


def _read_network(file: Path, device: str) -> BasePolicy:
    """Build only the network, so that any algorithm's file opens and no buffer is allocated."""
    with zipfile.ZipFile(file) as archive:
        if not {"data", "policy.pth"} <= set(archive.namelist()):
            raise ValueError("stable-baselines3's model.save did not write it")
    unused = dict.fromkeys(("lr_schedule", "learning_rate", "clip_range", "clip_range_vf"), 0.0)
    with warnings.catch_warnings():  # It would warn, and go on without that part.
        warnings.filterwarnings("error", "Could not deserialize")
        data, weights, _ = load_from_zip_file(file, custom_objects=unused, device=device)
    assert data is not None
    with torch.random.fork_rng(devices=[]):
        network = data["policy_class"](
            data["observation_space"], data["action_space"], lambda _: 0.0, **data["policy_kwargs"]
        )
    network.load_state_dict(weights["policy"])
    return network.to(device)


def _layout_of(space: spaces.Space[Any]) -> tuple[list[str], tuple[int, int], int]:
    """Return the keys that it reads, its images' (width, height), and how many steps it stacks."""
    problem = ValueError(f"it observes {space}, and not FlatView's dict, stacked or plain")
    if not (isinstance(space, spaces.Dict) and space.keys() <= _CHANNELS.keys()):
        raise problem
    sizes, depths = set(), set()
    for key, part in space.items():
        assert isinstance(part, spaces.Box)
        shape = part.shape
        if key != "interaction":
            if part.dtype != np.uint8 or len(shape) != 3:
                raise problem
            shape = (*shape[1:], shape[0]) if is_image_space_channels_first(part) else shape
            sizes.add((shape[1], shape[0]))
        depths.add(shape[-1] / _CHANNELS[key])
    if len(sizes) > 1 or len(depths) != 1 or not (depth := depths.pop()).is_integer():
        raise problem
    return [*space], sizes.pop() if sizes else FLAT_RESOLUTION, int(depth)
