"""A stand-in for the compiled module, written from its documented interface, and as strict.

It is a flat field with a player on it. Every call goes to the file named by ``LAB_CALLS``.
Besides the default level there are levels named after what a test needs of them.
"""

import json
import math
import os
import random
import resource
import signal

import numpy as np

DEGREES_PER_UNIT_PER_MS = 0.0066
ENGINE_MS_PER_SECOND = 960
WALK_UNITS_PER_MS = 0.32
ACTIONS = [
    ("LOOK_LEFT_RIGHT_PIXELS_PER_FRAME", -512, 512),
    ("LOOK_DOWN_UP_PIXELS_PER_FRAME", -512, 512),
    ("STRAFE_LEFT_RIGHT", -1, 1),
    ("MOVE_BACK_FORWARD", -1, 1),
    ("FIRE", 0, 1),
    ("JUMP", 0, 1),
    ("CROUCH", 0, 1),
]
IMAGES = ["RGB_INTERLEAVED", "RGBD_INTERLEAVED", "RGB", "RGBD"]
DECORATED = ["DEBUG.POS.TRANS", "DEBUG.POS.ROT", "FRAMES_REMAINING_AT_60"]
LEVEL_SECONDS = {
    "seekavoid_arena_01": 20,
    "ends_on_fire": 1,
    "crashes_on_fire": 20,
    "has_extra_actions": 20,
    "has_no_pose": 1,
}


def _record(call, **fields):
    if "LAB_CALLS" in os.environ:
        with open(os.environ["LAB_CALLS"], "a") as calls:  # noqa: PTH123
            print(json.dumps({"call": call, **fields}), file=calls)


class Lab:
    def __init__(self, level, observations, config=None, renderer="software", level_cache=None):
        config = config or {}
        if type(observations) is not list:
            raise TypeError("argument 2 must be list")
        if any(type(text) is not str for text in (level, *config, *config.values())):
            raise TypeError("bad argument type for built-in operation")
        if renderer not in ("software", "hardware"):
            raise RuntimeError("Failed to set renderer")
        if level == "lacks_the_renderers_library":
            raise RuntimeError("Failed to connect RL API")
        if level not in LEVEL_SECONDS:
            raise RuntimeError(f'Failed to init environment - "cannot open {level}.lua"')
        offered = IMAGES + DECORATED * (level != "has_no_pose")
        for name in observations:
            if name not in offered:
                raise ValueError(f"Unknown observation '{name}'.")
        _record("Lab", level=level, config=config, renderer=renderer)
        self._level, self._names = level, observations
        self._shape = int(config.get("height", "240")), int(config.get("width", "320"))
        self._frame_ms = round(ENGINE_MS_PER_SECOND / float(config.get("fps", "60")))
        self._seconds = float(config.get("episodeLengthSeconds", LEVEL_SECONDS[level]))
        extra = [("SWITCH_GADGET", -1, 1), ("GEAR", 1, 3)] * (level == "has_extra_actions")
        self._actions = ACTIONS + extra
        self._episode, self._running, self._events = 0, False, []
        self._closed = False

    def fps(self):
        return ENGINE_MS_PER_SECOND // self._frame_ms

    def action_spec(self):
        return [{"name": name, "min": low, "max": high} for name, low, high in self._actions]

    def reset(self, episode=-1, seed=None):
        if seed is not None and type(seed) is not int:
            raise ValueError(f"'seed' must be int or None, was '{type(seed).__name__}'.")
        if seed is not None and seed >= 2**31:
            raise OverflowError("The seed does not fit a C int.")
        assert not self._closed, "The real module calls into unloaded code here."
        _record("reset", episode=episode, seed=seed)
        self._episode = episode if episode >= 0 else self._episode
        chance = random.Random(f"{seed} {self._episode}")
        self._episode += 1
        self._x, self._y = chance.uniform(0, 500), chance.uniform(0, 500)
        self._pitch, self._heading = 0.0, chance.uniform(-180, 180)
        self._frames, self._running, self._events = 0, True, []
        return True

    def step(self, action, num_steps=1):
        """Pay 1 for each frame of firing."""
        if not isinstance(action, np.ndarray):
            raise TypeError("argument 1 must be numpy.ndarray")
        if not self._running:
            raise RuntimeError("Environment in wrong status to advance.")
        if action.shape != (len(self._actions),):
            raise ValueError(f"action must have shape ({len(self._actions)})")
        if action.dtype != np.intc:
            raise ValueError("action must have dtype np.intc")
        _record("step", action=action.tolist(), num_steps=num_steps)
        turn, look, strafe, move, fire = action.tolist()[:5]
        if fire and self._level == "crashes_on_fire":
            print("Received signal 11", flush=True)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            os.kill(os.getpid(), signal.SIGSEGV)
        reward, self._events = 0.0, [("shot", ["beam", np.array([1.5])])] * fire
        for _ in range(num_steps):
            if self._running:
                self._play_frame(turn, look, strafe, move)
                self._running &= not (fire and self._level == "ends_on_fire")
                reward += fire
        return reward

    def is_running(self):
        return self._running

    def num_steps(self):
        return self._frames

    def events(self):
        return self._events

    def observations(self):
        """Show the frame count in red, the heading in green, and the top half in blue."""
        if not self._running:
            raise RuntimeError("Environment in wrong status for call to observations()")
        rgbd = np.zeros((*self._shape, 4), np.uint8)
        rgbd[..., 0], rgbd[..., 1] = self._frames % 256, int(self._heading) % 256
        rgbd[: self._shape[0] // 2, :, 2] = 255
        everything = {
            "RGB_INTERLEAVED": rgbd[..., :3],
            "RGBD_INTERLEAVED": rgbd,
            "RGB": rgbd[..., :3].transpose(2, 0, 1),
            "RGBD": rgbd.transpose(2, 0, 1),
            "DEBUG.POS.TRANS": np.array([self._x, self._y, 25.0]),
            "DEBUG.POS.ROT": np.array([self._pitch, self._heading, 0.0]),
            "FRAMES_REMAINING_AT_60": np.array([60 * (self._seconds - self._played_seconds())]),
        }
        return {name: everything[name].copy() for name in self._names}

    def close(self):
        _record("close")
        self._running, self._closed = False, True

    def _play_frame(self, turn, look, strafe, move):
        degrees_per_unit = DEGREES_PER_UNIT_PER_MS * self._frame_ms
        self._heading = (self._heading - turn * degrees_per_unit + 180) % 360 - 180
        self._pitch = max(-87.0, min(87.0, self._pitch + look * degrees_per_unit))
        stride, angle = WALK_UNITS_PER_MS * self._frame_ms, math.radians(self._heading)
        self._x += stride * (move * math.cos(angle) + strafe * math.sin(angle))
        self._y += stride * (move * math.sin(angle) - strafe * math.cos(angle))
        self._frames += 1
        self._running = self._played_seconds() < self._seconds

    def _played_seconds(self):
        return self._frames * self._frame_ms / ENGINE_MS_PER_SECOND
