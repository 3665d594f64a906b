"""Wires CrossView-DMLab-v0 to the stand-in engine."""

import contextlib
import functools
import json
import shlex
from pathlib import Path

import gymnasium as gym

import envwrappers  # noqa: F401

STAND_IN_FOLDER = Path(__file__).with_name("stand_in")


@contextlib.contextmanager
def running(tmp_path, engines_python):
    python = tmp_path / "dmlab-python"
    words = [
        f"PYTHONPATH={STAND_IN_FOLDER}",
        f"LAB_CALLS={tmp_path / 'lab-calls.jsonl'}",
        str(engines_python),
    ]
    python.write_text(f'#!/bin/sh\nexec env {shlex.join(words)} "$@"\n')
    python.chmod(0o755)
    yield functools.partial(gym.make, "CrossView-DMLab-v0", python=str(python))


def recorded_calls(tmp_path, name):
    """Return the calls of one method that have reached the stand-in."""
    calls = map(json.loads, (tmp_path / "lab-calls.jsonl").read_text().splitlines())
    return [call for call in calls if call["call"] == name]
