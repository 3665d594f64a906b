"""Runs the desktop adapter against a small X11 program on a display of the tests' own."""

import contextlib
import functools
import json
import os
import sys
from pathlib import Path
from unittest import mock

import gymnasium as gym

from envwrappers.desktop.xvfb import VirtualDisplay
from tests.processes import wait_until

PATIENCE_S = 60


def wait_for(condition):
    return wait_until(condition, "the state came", PATIENCE_S)


class ToyGame:
    def __init__(self, display, log, title="Toy [1.0]", area=(20, 30, 200, 100), mouse="cursor"):
        self._log = log
        log.touch()
        script = Path(__file__).with_name("toy_game.py")
        arguments = [script, log, title, *area, "--mouse", mouse]
        self.process = display.run([sys.executable, *map(str, arguments)])
        [[self.id]] = wait_for(lambda: self.notes("ready"))
        name = display.environment["DISPLAY"]
        self.make_env = functools.partial(
            gym.make, "CrossView-Desktop-v0", window=title, display=name, deadline_s=PATIENCE_S
        )

    def notes(self, kind):
        lines = self._log.read_text().split("\n")[:-1]
        return [fields for name, *fields in map(json.loads, lines) if name == kind]

    def pressed(self):
        return [key for key, _ in self.notes("down")]

    def released(self):
        return [key for key, _ in self.notes("up")]

    def moved(self):
        moves = self.notes("moved")
        return sum(x for x, _ in moves), sum(y for _, y in moves)

    def quit(self):
        self.process.kill()
        self.process.wait()


@contextlib.contextmanager
def private_display():
    with contextlib.closing(VirtualDisplay()) as display:
        display.start((640, 360), PATIENCE_S)
        with mock.patch.dict(os.environ, XAUTHORITY=display.environment["XAUTHORITY"]):
            yield display


@contextlib.contextmanager
def running(tmp_path, engines_python=None):
    with private_display() as display:
        yield ToyGame(display, tmp_path / "toy_game.jsonl").make_env
