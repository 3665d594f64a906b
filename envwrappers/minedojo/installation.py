"""What MineDojo needs from the machine, and how to provide it."""

from __future__ import annotations

import os
import shlex
from dataclasses import replace
from pathlib import Path

from envwrappers.bridge import EnginePackage
from envwrappers.diagnosis import Finding, find_display, find_java_8, find_program

_REQUIREMENTS = shlex.quote(str(Path(__file__).with_name("requirements.txt")))
_PYTHON = "~/.venvs/minedojo/bin/python"
PACKAGE = EnginePackage(
    "minedojo",
    "minedojo",
    "python3.11 -m venv ~/.venvs/minedojo  # Python 3.9 and 3.10 work too.\n"
    f"{_PYTHON} -m pip install --no-deps -r {_REQUIREMENTS}\n"
    f"crossview use minedojo {_PYTHON}",
)


def find_game_needs(python: str) -> list[Finding]:
    """Check for Java and a display as the worker sees them, with its Python's folder on PATH."""
    return [find_java_8(python), _find_screen(Path(python).parent)]


def _find_screen(python_folder: Path) -> Finding:
    """Without a display, or when told to, MineDojo starts the game under ``xvfb-run``."""
    display = find_display()
    if display.met and os.environ.get("MINEDOJO_HEADLESS") != "1":
        return display
    xvfb = find_program("xvfb-run", "sudo apt install xvfb xauth", also_in=[str(python_folder)])
    return replace(xvfb, need="display", detail=f"headless, with xvfb-run: {xvfb.detail}")
