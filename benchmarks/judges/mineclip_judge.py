"""Scores an episode of a creative task, as appendix A.2 of the S-BC paper does."""

from __future__ import annotations

from collections import deque
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor

from benchmarks.judges.spaces import require_pov
from envwrappers.base import Info, Observation
from policies.mineclip import CLIP_FRAMES, MineCLIP, Prompt

#: MineDojo's prompts for the paper's two creative tasks.
CREATIVE_PROMPTS = {
    "find_ocean": "Explore the world to find ocean.",
    "dig_hole": "Dig a hole in the ground.",
}


class MineCLIPJudge(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Adds the mean over every window of 16 frames to an episode's last ``info``.

    ``score`` is the mean logit, which MineCLIP's own forward pass returns, and ``cosine`` the same
    before its scale. The frame from ``reset`` counts. An episode too short for one window has
    that frame repeated before it.
    """

    def __init__(self, env: gym.Env[Any, Any], model: MineCLIP, prompt: Prompt) -> None:
        gym.utils.RecordConstructorArgs.__init__(
            self, model=model, prompt=prompt, _disable_deepcopy=True
        )
        super().__init__(env)
        require_pov(env)
        self._model = model
        self._text = model.encode_text(prompt)[None]
        self._window: deque[Tensor] = deque(maxlen=CLIP_FRAMES)
        self._unencoded: list[np.ndarray] = []
        self._cosines: list[float] = []

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, Info]:
        obs, info = self.env.reset(seed=seed, options=options)
        self._window.clear()
        self._unencoded, self._cosines = [obs["pov"].copy()], []
        return obs, info

    def step(self, action: Any) -> tuple[Observation, SupportsFloat, bool, bool, Info]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        self._unencoded.append(obs["pov"].copy())
        if terminated or truncated or len(self._unencoded) == CLIP_FRAMES:
            self._score_new_windows()
        if terminated or truncated:
            cosine = float(np.mean(self._cosines))
            info = {**info, "score": self._model.logit_scale * cosine, "cosine": cosine}
        return obs, reward, terminated, truncated, info

    def _score_new_windows(self) -> None:
        """Encode frames in a batch, which is faster than one at each step, and each only once."""
        features = list(self._model.encode_frames(np.stack(self._unencoded)))
        self._unencoded = []
        if not self._window:
            features = features[:1] * (CLIP_FRAMES - len(features)) + features
        windows = []
        for feature in features:
            self._window.append(feature)
            if len(self._window) == CLIP_FRAMES:
                windows.append(torch.stack(list(self._window)))
        clips = self._model.encode_clips(torch.stack(windows))
        self._cosines += self._model.cosines(clips, self._text)[:, 0].tolist()
