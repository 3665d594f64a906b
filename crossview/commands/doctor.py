"""``crossview doctor`` and ``crossview use``: getting an engine to run."""

from __future__ import annotations

import inspect
import sys
import textwrap
from pathlib import Path
from typing import Any

import gymnasium as gym
import tyro
from rich.console import Console
from rich.text import Text

from envwrappers import EngineCrashed, EngineUnavailable
from envwrappers.bridge import BridgedEnv, remember_python
from envwrappers.conformance import NotConforming, measure_turn, turn_is_true
from envwrappers.diagnosis import Finding, require
from envwrappers.registry import EngineEntry, engines, find_engine

_PROBE_STEPS = 10
_PROBE_DEGREES = 3.0


def doctor(
    engine: tyro.conf.Positional[str | None] = None,
    python: Path | None = None,
    probe: bool = False,
    window: str | None = None,
) -> None:
    """Say what each engine needs, what is missing, and how to fix it.

    Args:
        engine: Check only this one, and exit with status 1 unless it is ready.
        python: The engine's interpreter, in place of the remembered or the current one.
        probe: Also start each ready engine, turn the camera, and compare the turn with the pose.
        window: The window that the desktop adapter's probe may send input to.
    """
    console = Console(soft_wrap=True, highlight=False)  # Wrapped commands would not paste.
    for entry in [find_engine(engine)] if engine else engines().values():
        console.print(Text.assemble((entry.name, "bold"), f"  {entry.id}"))
        findings = _diagnose(entry, python)
        for finding in findings:
            _show(console, finding)
        if probe and all(finding.met for finding in findings):
            with console.status(f"Starting {entry.name}"):
                findings.append(_probe(entry, python, window))
            _show(console, findings[-1])
        console.print()
        if engine and not all(finding.met for finding in findings):
            sys.exit(1)


def use(
    engine: tyro.conf.Positional[str], python: tyro.conf.Positional[Path | None] = None
) -> None:
    """Remember which Python runs an engine.

    Args:
        engine: Its name, as crossview doctor lists it.
        python: The interpreter, or its environment's folder. Leave it out to forget the last one.
    """
    entry = find_engine(engine)
    adapter = entry.load()
    if not issubclass(adapter, BridgedEnv):
        raise ValueError(f"{entry.name} runs in the current Python, and needs no other.")
    if python is not None:
        require(
            entry.name, [x for x in adapter.package.diagnose(python) if x.need == "interpreter"]
        )
    remember_python(adapter.package.engine, python)
    print(f"{entry.name} will run in {adapter.package.python()}")
    print(f"Check it with: crossview doctor {entry.name} --probe")


def _diagnose(entry: EngineEntry, python: Path | None) -> list[Finding]:
    try:
        return entry.load().diagnose(python)
    except (EngineUnavailable, ImportError, AttributeError) as error:
        return [Finding("package", False, str(error))]


def _probe(entry: EngineEntry, python: Path | None, window: str | None) -> Finding:
    adapter, asked = entry.load(), _PROBE_STEPS * _PROBE_DEGREES
    options: dict[str, Any] = {"python": python} if issubclass(adapter, BridgedEnv) else {}
    if "window" in inspect.signature(adapter).parameters:
        if window is None:
            return Finding("probe", False, "no window was named", "Add --window TITLE")
        options["window"] = window
    try:
        with gym.make(entry.id, **options) as env:
            turned = measure_turn(env, _PROBE_STEPS, _PROBE_DEGREES)
    except (EngineUnavailable, EngineCrashed, NotConforming, ValueError) as error:
        return Finding("probe", False, str(error))
    if turned is None:
        return Finding("probe", True, "it starts and steps; it gives no pose to check a turn by")
    detail = f"asked for {asked:.1f} degrees, and the pose turned {turned:.1f}"
    return Finding("probe", turn_is_true(adapter, asked, turned), detail)


def _show(console: Console, finding: Finding) -> None:
    mark = ("  ok       ", "green") if finding.met else ("  MISSING  ", "bold red")
    if finding.need == "probe" and not finding.met:
        mark = ("  FAILED   ", "bold red")
    console.print(Text.assemble(mark, f"{finding.need}: {finding.detail}"))
    if not finding.met and finding.fix:
        console.print(Text(textwrap.indent(finding.fix, " " * 13), "cyan"))
