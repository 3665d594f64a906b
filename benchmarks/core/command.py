"""The command line of a benchmark, which works alone in a folder and keeps its results there."""

from __future__ import annotations

import shlex
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import tyro

from benchmarks.core.report import Report
from benchmarks.core.settings import OutputSettings
from envwrappers.runtime.commands import reporting_errors, resumable_work, without_repeats
from envwrappers.runtime.outputs import new_folder, owning

_Settings = TypeVar("_Settings", bound=OutputSettings)


def run_command(
    name: str,
    settings_class: type[_Settings],
    run: Callable[[_Settings, Path], Report | None],
    arguments: list[str] | None,
    program: str | None = None,
    *,
    resumes: bool = True,
) -> None:
    """Read the flags, run, and publish the report if there is one. Errors end in a message.

    Args:
        resumes: whether a second run in the same folder goes on where the first stopped.
    """
    with reporting_errors():
        settings = tyro.cli(settings_class, prog=program, args=without_repeats(arguments))
        out = output_folder(settings.out, name)
    print(f"Working in {out}", file=sys.stderr)  # A kill leaves no chance to say it later.
    advice = f"To resume, repeat the command with --out {shlex.quote(str(out))}"
    with resumable_work(advice) if resumes else reporting_errors(), owning(out):
        if report := run(settings, out):
            report.publish(out)
            report.exit_if_episodes_were_lost()


def output_folder(out: str | Path | None, benchmark: str) -> Path:
    """Make the folder now, so that a bad one fails before the run. By default it is a new one."""
    if not out:
        return new_folder(Path("runs", f"{benchmark}-{time.strftime('%Y%m%d-%H%M%S')}"))
    folder = Path(out).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    return folder
