"""Checks of what an engine needs from this machine."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from envwrappers.errors import EngineUnavailable


@dataclass(frozen=True)
class Finding:
    """One need, such as a package, an interpreter, Java, a display or a binary.

    Attributes:
        detail: what was found.
        fix: the commands or steps that would meet the need, one per line.
    """

    need: str
    met: bool
    detail: str
    fix: str = ""


def require(engine: str, findings: Iterable[Finding]) -> None:
    """Raise ``EngineUnavailable``, with the fixes, unless every need is met."""
    if unmet := [finding for finding in findings if not finding.met]:
        steps = "\n".join(f"{each.need}: {each.detail}\n{each.fix}" for each in unmet)
        raise EngineUnavailable(f"{engine} cannot run here.\n{steps}")


def find_program(name: str, fix: str, also_in: Iterable[str] = ()) -> Finding:
    """Look on PATH and in some further folders. When found, ``detail`` is the path."""
    folders = os.pathsep.join([os.environ.get("PATH", os.defpath), *also_in])
    path = shutil.which(name, path=folders)
    return Finding(name, path is not None, path or "not found on PATH", fix)


def find_java_8(python: str) -> Finding:
    """Check for Minecraft's Java as the bridge finds it: beside the engine's Python, or on PATH."""
    fix = (
        "Install JDK 8 and put it first on PATH, with one of:\n"
        "conda install -c conda-forge openjdk=8\nsudo apt install openjdk-8-jdk  # On Ubuntu."
    )
    java = shutil.which("java", path=Path(python).parent) or shutil.which("java")
    if java is None:
        return Finding("Java 8", False, "not found on PATH", fix)
    try:
        said = subprocess.run([java, "-version"], capture_output=True, text=True, timeout=30).stderr
    except (OSError, subprocess.TimeoutExpired) as error:
        return Finding("Java 8", False, f"{java} does not run: {error}", fix)
    version = match[1] if (match := re.search(r'version "([^"]+)"', said)) else "unknown"
    return Finding("Java 8", version.startswith("1.8"), f"{java}, version {version}", fix)


def find_display() -> Finding:
    """Check that an X display is named."""
    display = os.environ.get("DISPLAY")
    fix = "Without a screen: sudo apt install xvfb, then put xvfb-run -a before your command."
    return Finding("display", bool(display), display or "DISPLAY is not set", fix)
