"""A running Minetest: its display, its window, and the files through which its mod talks."""

from __future__ import annotations

import dataclasses
import itertools
import json
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from envwrappers.actions import Action, complete_action
from envwrappers.camera import wrap_degrees
from envwrappers.desktop.window import GameWindow, WindowLost, WindowSettings
from envwrappers.desktop.xvfb import VirtualDisplay
from envwrappers.mapping import ActionMapping
from envwrappers.minetest.geometry import GROUND_Y, Pose
from envwrappers.minetest.install import lay_out
from envwrappers.minetest.scene import Scene
from envwrappers.minetest.stamp import Stamp, as_stamped, take_stamp
from envwrappers.minetest.tasks import Task
from envwrappers.runtime.files import write_atomically

Shot = tuple[np.ndarray, Stamp]

_POLL_S = 0.005
# The client meshes blocks on another thread, and chooses which to draw every 0.2 s.
_STILL_S, _STILL_FRAMES = 0.3, 6
# When input is sent, one frame may be on the screen unseen and the next already under way.
_FRAMES_TO_TAKE_INPUT = 3
_PARKED_ASKEW_DEGREES = 1.0
_MAX_PITCH_DEGREES, _UNDER_A_PIXEL_DEGREES = 89.5, 0.05
_SCENE_NUMBERS = range(1, 256)  # A node's param2 holds one, and 0 means none.


@dataclasses.dataclass
class _Turn:
    """The latest mouse move, as the view in degrees that it should end in."""

    pitch: float
    yaw: float
    frames_since: int = 0

    def is_read(self, pose: Pose) -> bool:
        pitch = np.clip(self.pitch, -_MAX_PITCH_DEGREES, _MAX_PITCH_DEGREES)
        off_degrees = max(abs(pose.pitch - pitch), abs(wrap_degrees(pose.yaw - self.yaw)))
        # With the inventory open, the view never gets there.
        return off_degrees < _UNDER_A_PIXEL_DEGREES or self.frames_since >= _FRAMES_TO_TAKE_INPUT


class Game:
    """Every wait raises ``WindowLost`` if the game exits or passes the deadline."""

    window: GameWindow

    def __init__(self, deadline_s: float) -> None:
        self._deadline_s = deadline_s
        self._display = VirtualDisplay()
        self._world = self._display.workspace.folder / "world"
        self._serials = itertools.count(1)
        self._scene_numbers = itertools.cycle(_SCENE_NUMBERS)
        self._reports_read_bytes = 0
        self._last_frame: int | None = None
        self._turn: _Turn | None = None

    def start(self, binary: str, size: tuple[int, int], mapping: ActionMapping) -> None:
        display, home = self._display, self._display.workspace.folder
        display.start(size, self._deadline_s)
        settings = WindowSettings(
            display.environment["DISPLAY"], "Minetest*", mapping, self._deadline_s, refocus=True
        )
        self.window = GameWindow(settings, display.environment)
        # The user's own worlds, mods and settings stay out of it, and it stays out of them.
        for name in [name for name in display.environment if name.startswith(("MINETEST", "XDG"))]:
            del display.environment[name]
        display.environment |= {"HOME": str(home), "LIBGL_ALWAYS_SOFTWARE": "1"}
        self.process = display.run([binary, *lay_out(home, size)])
        self._command("greet")
        self.window.begin()

    def build(self, task: Task, scene: Scene) -> None:
        """Replace the world and the player's items, and bring the player to rest in it."""
        self.window.release_all()
        for _ in range(_FRAMES_TO_TAKE_INPUT):  # A late click or drop must land in the old scene.
            self._new_shot()
        self._scene_number = next(self._scene_numbers)
        boxes = [dataclasses.asdict(box) for box in (*scene.ground, *scene.objects)]
        self._command("build", boxes=boxes, number=self._scene_number, hotbar=task.hotbar)
        # A teleport keeps the player's momentum, and a slide or a landing too slight for the stamp
        # still changes the picture. So the player stops first, in a pose that is not asked for
        # next: the change of pose then proves that the client has had the teleport that counts.
        parked = scene.start._replace(yaw=scene.start.yaw + _PARKED_ASKEW_DEGREES)
        self._teleport(parked, _FRAMES_TO_TAKE_INPUT, still_s=0.0)

    def place(self, pose: Pose) -> Shot:
        """Put the player's eye where the pose has it, and return the picture once it is still."""
        return self._teleport(pose, _STILL_FRAMES, _STILL_S)

    def start_episode(self) -> None:
        """Have the mod report what the player does from now on."""
        self._command("watch")
        self.window.begin()

    def play(self, action: Action) -> Shot:
        if action["camera"].any():
            # The game reads the pointer and then re-centres it, and loses a move made in between.
            # It does so only when there is a move to read, so the last one must have been read.
            while self._turn and not self._turn.is_read(self._last_stamp.pose):
                self._new_shot()
        pitch, yaw = self.window.play(action)
        if pitch or yaw:
            before = self._last_stamp.pose
            self._turn = _Turn(before.pitch + pitch, before.yaw + yaw)
        return self._new_shot()

    def reports(self) -> Iterator[dict[str, Any]]:
        """Yield the whole lines from the mod that have not been yielded before."""
        with (self._world / "reports.jsonl").open("rb") as file:
            file.seek(self._reports_read_bytes)
            lines = [line for line in file if line.endswith(b"\n")]
        for line in lines:
            self._reports_read_bytes += len(line)
            yield json.loads(line)

    def log_tail(self) -> str:
        return self._display.workspace.log_tail()

    def close(self) -> None:
        self._display.close()
        if hasattr(self, "window"):
            self.window.close()

    def _teleport(self, pose: Pose, still_frames: int, still_s: float) -> Shot:
        """Teleport until the player stays exactly there, with the first item in hand."""
        standing = as_stamped(pose._replace(y=GROUND_Y))
        for _ in self._until_deadline("the player did not come to rest in the scene"):
            self._command("place", **standing._asdict(), lift=pose.y - GROUND_Y)
            picture, stamp = self._still_shot(still_frames, still_s)
            if stamp.slot != 1:  # Only the client can change it.
                self.window.play(complete_action({"hotbar.1": 1}))
            elif stamp.pose == standing:
                break
        return picture, stamp

    def _command(self, name: str, **arguments: Any) -> None:
        """Have the mod carry out a command. Reports from before it are dropped."""
        serial = next(self._serials)
        command = json.dumps({"name": name, "serial": serial, **arguments})
        write_atomically(self._world / "command.json", command.encode())
        for _ in self._until_deadline(f"the mod did not answer {name!r}"):
            if {"done": serial} in self.reports():
                return

    def _new_shot(self) -> Shot:
        """Return a frame that has not been returned before."""
        for _ in self._until_deadline("the game drew no new frame"):
            picture = self.window.capture()
            stamp = take_stamp(picture)
            if stamp and stamp.frame != self._last_frame:
                break
        assert stamp is not None
        self._last_frame, self._last_stamp = stamp.frame, stamp
        if self._turn:
            self._turn.frames_since += 1
        return picture, stamp

    def _still_shot(self, still_frames: int, still_s: float) -> Shot:
        picture, stamp = self._new_shot()
        since, frames = time.monotonic(), 0
        for _ in self._until_deadline("the scene did not settle"):
            earlier, (picture, stamp) = picture, self._new_shot()
            frames += 1
            if stamp.scene != self._scene_number or not np.array_equal(picture, earlier):
                since, frames = time.monotonic(), 0
            elif frames >= still_frames and time.monotonic() - since >= still_s:
                break
        return picture, stamp

    def _until_deadline(self, complaint: str) -> Iterator[None]:
        give_up = time.monotonic() + self._deadline_s
        while self.process.poll() is None:
            if time.monotonic() > give_up:
                raise WindowLost(f"{complaint} in {self._deadline_s:g} s")
            yield
            time.sleep(_POLL_S)
        raise WindowLost(f"Minetest exited with status {self.process.returncode}")
