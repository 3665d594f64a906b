"""From a file's lines to its actions, mending the known faults of OpenAI's recorder."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath

from envwrappers.actions import HOTBAR, Action
from envwrappers.demos.lines import Line
from envwrappers.demos.pairing import Timing
from envwrappers.demos.parsing import lines_by_step
from envwrappers.demos.problems import OnProblem, warn

#: What mouse moves in a GUI are multiplied by, for each recorder version. From VPT's loader.
GUI_SCALES = {"5.7": 0.5, "5.8": 0.5, "6.7": 2.0, "6.8": 2.0, "6.9": 2.0}


def read_actions(
    path: str | Path, *, recorder_version: str | None = None, on_problem: OnProblem = warn
) -> list[Action]:
    """Return a whole action for each record of a ``.jsonl``, null ones included.

    Cameras are float64 degrees. OpenAI's recordings get the stuck-attack, hotbar and GUI-scale
    repairs, and ours read back exactly. A damaged or missing line in mid-file is reported and
    gives a null action, so that action i is still that of step i. One at the end gives none.

    Args:
        recorder_version: such as ``"6.8"``; by default, the name of the file's folder.
        on_problem: called with each ``Problem``. The default issues a ``DemoWarning``.
    """
    file = Path(path).expanduser()
    version = recorder_version or version_in_path(file.absolute())
    lines = lines_by_step(file, Timing.of(file).steps(), on_problem)
    actions = [action for _, action in with_actions(lines, version)]
    if not actions:
        raise ValueError(f"{file} holds no action. Expected one JSON object a line, in UTF-8.")
    return actions


def version_in_path(file: PurePath) -> str | None:
    """Return the recorder's version, which OpenAI's folders are named after."""
    return file.parent.name if re.fullmatch(r"\d+\.\d+", file.parent.name) else None


def with_actions(
    lines: Iterable[Line], recorder_version: str | None
) -> Iterator[tuple[Line, Action]]:
    """Pair each of a file's lines with its action."""
    gui_scale = GUI_SCALES.get(recorder_version or "", 1.0)
    attack_is_stuck, slot = False, 0
    for index, line in enumerate(lines):
        action = line.action()
        if line.exact_camera is None:
            newly_pressed = line.mouse.new_buttons if line.mouse else ()
            if index == 0:
                attack_is_stuck = newly_pressed == (0,)
            elif 0 in newly_pressed:
                attack_is_stuck = False
            if attack_is_stuck:
                action["attack"] = 0
            # The wheel has no action, so a change of slot becomes a press of its key.
            if line.hotbar is not None and line.hotbar != slot:
                slot = line.hotbar
                action[HOTBAR[slot]] = 1
            if line.gui_open:
                action["camera"] *= gui_scale
        yield line, action
