"""Runs in DeepMind Lab's own Python, which may be 3.8 with nothing of ours."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

_STEPS_PER_SECOND = 20
_POSE = ["DEBUG.POS.TRANS", "DEBUG.POS.ROT"]
_CLOCK = "FRAMES_REMAINING_AT_60"
_INTERLEAVED = ("RGB_INTERLEAVED", "RGBD_INTERLEAVED")
_PLANAR = ("RGB", "RGBD")


class BadSetting(Exception):
    """The bridge raises this as ``ValueError``."""


class Unavailable(Exception):
    """The bridge raises this as ``EngineUnavailable``."""


class Driver:
    def __init__(
        self, level: str, config: dict[str, str], renderer: str, engine: Any = None
    ) -> None:
        self._lab = _open(level, config, renderer) if engine is None else engine
        self._borrowed = engine is not None
        fps = self._lab.fps()
        if fps <= 0 or fps % _STEPS_PER_SECOND:
            raise BadSetting(
                f"At {fps} frames per second, 50 ms is not a whole number of frames. "
                "Set fps to 20, 40, 60 or 120."
            )
        self._frames_per_step = fps // _STEPS_PER_SECOND
        self._action_spec = self._lab.action_spec()

    def reset(self, seed: int) -> dict[str, Any]:
        # Levels may draw on the episode number too, which otherwise counts up.
        self._lab.reset(episode=0, seed=seed)
        return self._report(reward=0.0)

    def step(self, values: dict[str, int]) -> dict[str, Any]:
        """Take values by name. Actions that a level adds stay as near 0 as they can."""
        action = [
            min(max(values.get(spec["name"], 0), spec["min"]), spec["max"])
            for spec in self._action_spec
        ]
        reward = self._lab.step(np.array(action, np.intc), num_steps=self._frames_per_step)
        return self._report(reward)

    def close(self) -> None:
        # Closing unloads the native code, so a later reset would crash the caller's process.
        if not self._borrowed:
            self._lab.close()

    def _report(self, reward: float) -> dict[str, Any]:
        """Describe the game. Once the episode is over, the engine shows nothing."""
        report = {"reward": reward, "events": self._lab.events(), "pov": None, "pose": None}
        if self._lab.is_running():
            seen = self._lab.observations()
            report["pov"] = _image(seen)
            if all(name in seen for name in _POSE):
                report["pose"] = [seen[name].tolist() for name in _POSE]
            if _CLOCK in seen:
                report["seconds_left"] = float(seen[_CLOCK][0]) / 60
        return report


def _open(level: str, config: dict[str, str], renderer: str) -> Any:
    import deepmind_lab  # type: ignore[import-not-found]

    def build(observations: list[str]) -> Any:
        return deepmind_lab.Lab(level, observations, config=config, renderer=renderer)

    try:
        for extras in ([*_POSE, _CLOCK], _POSE):  # Only levels with the usual decorators have them.
            with contextlib.suppress(ValueError):
                return build([_INTERLEAVED[0], *extras])
        return build([_INTERLEAVED[0]])
    except RuntimeError as error:
        if "Failed to connect" in str(error):  # It has not looked at the level yet.
            raise Unavailable(
                f"DeepMind Lab cannot load the library of its {renderer} renderer. The software "
                "one needs OSMesa (sudo apt install libosmesa6), the hardware one a GPU's driver."
            ) from error
        raise BadSetting(f"Cannot load level {level!r} with config {config}: {error}") from error


def _image(seen: dict[str, np.ndarray]) -> np.ndarray:
    for name in (*_INTERLEAVED, *_PLANAR):
        if name in seen:
            image = seen[name].transpose(1, 2, 0) if name in _PLANAR else seen[name]
            return image[..., :3]
    raise BadSetting(f"Build the Lab with RGB_INTERLEAVED; it only observes {sorted(seen)}.")
