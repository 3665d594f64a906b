"""What MineStudio needs from this machine, and the commands that supply it."""

from __future__ import annotations

import os
import shlex
import sys
import tempfile
from pathlib import Path

from envwrappers.bridge import EnginePackage
from envwrappers.diagnosis import Finding, find_java_8, find_program

_HOME = "~/crossview-minestudio"
_PIP = f"{_HOME}/bin/python -m pip install"
_REQUIREMENTS = shlex.quote(str(Path(__file__).with_name("requirements.txt")))
PACKAGE = EnginePackage(
    "minestudio",
    "minestudio",
    f"conda create -y -p {_HOME} -c conda-forge python=3.11 pip openjdk=8\n"
    # The simulator imports torch and computes nothing with it, so the small build will do.
    f"{_PIP} torch==2.13.0 --index-url https://download.pytorch.org/whl/cpu\n"
    f"{_PIP} --no-deps -r {_REQUIREMENTS}\n"
    f"crossview use minestudio {_HOME}/bin/python",
)
_GAME_JAR = "engine/build/libs/mcprec-6.13.jar"
_DOWNLOAD = "from minestudio.simulator.entry import download_engine; download_engine()"


def resolve_game_folder(given: str | Path | None = None) -> Path:
    """Return the folder that is given, else the one where MineStudio looks for its game."""
    default = Path(tempfile.gettempdir()) / "MineStudio"
    return Path(given or os.environ.get("MINESTUDIO_DIR") or default).expanduser().absolute()


def find_game_needs(python: str, game_folder: Path, downloader: str | None = None) -> list[Finding]:
    """Check for the game, Java and a display. Without the game MineStudio prompts, then exits.

    Args:
        downloader: the Python to name in the command that fetches the game, as shell text, when
            ``python`` has no MineStudio yet.
    """
    jar = game_folder / _GAME_JAR
    fix = (
        f"MINESTUDIO_DIR={shlex.quote(str(game_folder))} "
        f"{downloader or shlex.quote(python)} -c {shlex.quote(_DOWNLOAD)}"
    )
    findings = [
        Finding("game", jar.is_file(), str(jar) if jar.is_file() else f"{jar} is missing", fix),
        find_java_8(python),
    ]
    if sys.platform == "linux":  # It starts a display of its own, whatever DISPLAY says.
        beside = [str(Path(python).parent)]
        findings.append(find_program("xvfb-run", "sudo apt install xvfb xauth", beside))
    return findings


def find_all_needs(given_python: str | Path | None) -> list[Finding]:
    python = PACKAGE.python(given_python)
    findings = PACKAGE.diagnose(python)
    downloader = None if all(finding.met for finding in findings) else f"{_HOME}/bin/python"
    return findings + find_game_needs(python, resolve_game_folder(), downloader)
