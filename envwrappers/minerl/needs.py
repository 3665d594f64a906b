"""What MineRL needs from this machine, and the commands that supply it."""

from __future__ import annotations

import shlex
import subprocess
from pathlib import Path

from envwrappers.bridge import EnginePackage
from envwrappers.diagnosis import Finding

_HOME = "~/crossview-minerl"
_REQUIREMENTS = shlex.quote(str(Path(__file__).with_name("requirements.txt")))
PACKAGE = EnginePackage(
    "minerl",
    "minerl",
    f"conda create -y -p {_HOME} -c conda-forge python=3.10 pip openjdk=8 git\n"
    # The install compiles Minecraft, with the JDK that `conda run` puts first.
    f"conda run -p {_HOME} python -m pip install --no-deps -r {_REQUIREMENTS}\n"
    f"crossview use minerl {_HOME}/bin/python",
)
_ASK_VERSION = "from importlib.metadata import version; print(version('minerl'))"
_DEADLINE_S = 20


def find_version(python: str) -> Finding:
    """Name the installed release. Any runs, but PyPI's is a different game under the same ids."""
    version = _run(python, "-c", _ASK_VERSION).stdout.strip() or "unknown"
    if version.startswith("0."):
        version += ": Minecraft 1.11.2, with no GUI or hotbar. VPT and BASALT's data need 1.0"
    return Finding("version", True, version, PACKAGE.install)


def _run(*command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=_DEADLINE_S
    )
