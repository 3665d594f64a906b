"""The command line of a benchmark that keeps its finished work in its folder."""

from __future__ import annotations

import contextlib
import shlex
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Protocol, TypeVar

import tyro

from benchmarks.core.flags import output_folder
from benchmarks.report import Report
from envwrappers.runtime.commands import reporting_errors, resumable_work, without_repeats
from envwrappers.runtime.outputs import owning


class _HasFolder(Protocol):
    @property
    def out(self) -> Path | None: ...


_Settings = TypeVar("_Settings", bound=_HasFolder)


@contextlib.contextmanager
def working_in(out: Path) -> Iterator[None]:
    """Keep a second command out of the folder, report errors, and say how to resume."""
    print(f"Working in {out}", file=sys.stderr)  # A kill leaves no chance to say it later.
    advice = f"To resume, repeat the command with --out {shlex.quote(str(out))}"
    with resumable_work(advice), owning(out):
        yield


def run_command(
    name: str,
    settings_class: type[_Settings],
    run: Callable[[_Settings, Path], Report],
    arguments: list[str] | None,
    program: str | None = None,
) -> None:
    with reporting_errors():
        settings = tyro.cli(settings_class, prog=program, args=without_repeats(arguments))
        out = output_folder(settings.out, name)
    with working_in(out):
        report = run(settings, out)
        report.publish(out)
        report.exit_if_episodes_were_lost()
