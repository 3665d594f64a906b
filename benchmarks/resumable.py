"""The command line of a benchmark that keeps its finished work in its folder."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol, TypeVar

import tyro

from benchmarks.flags import output_folder
from benchmarks.report import Report
from envwrappers.commands import reporting_errors, without_repeats
from envwrappers.locks import lock_or_refuse


class _HasFolder(Protocol):
    @property
    def out(self) -> Path | None: ...


_Settings = TypeVar("_Settings", bound=_HasFolder)


def holding(out: Path) -> Any:
    """Keep a second command out of the folder, for a ``with`` block."""
    return lock_or_refuse(out / "run.lock", f"Another command is running in {out}.")


def run_command(
    name: str,
    settings_class: type[_Settings],
    run: Callable[[_Settings, Path], Report],
    arguments: list[str] | None,
) -> None:
    with reporting_errors():
        settings = tyro.cli(settings_class, args=without_repeats(arguments))
        out = output_folder(settings.out, name)
    with reporting_errors(f"Interrupted. To resume, repeat the command with --out {out}"):
        report = run(settings, out)
        report.publish(out)
        report.exit_if_episodes_were_lost()
