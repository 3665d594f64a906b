"""What the flags that every benchmark has mean."""

from __future__ import annotations

import time
from collections.abc import Sequence
from pathlib import Path

from envwrappers.runtime.outputs import new_folder


def output_folder(out: str | Path | None, benchmark: str) -> Path:
    """Make the folder now, so that a bad one fails before the run. By default it is a new one."""
    if not out:
        return new_folder(Path("runs", f"{benchmark}-{time.strftime('%Y%m%d-%H%M%S')}"))
    folder = Path(out).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def workers_or(usual: int, workers: int | None, ray: str | None) -> int | None:
    """Return the count for ``Workers``. A cluster is filled, unless a count is given."""
    return workers or (usual if ray is None else None)


def require_at_least(settings: object, **least: int) -> None:
    for name, bound in least.items():
        if (value := getattr(settings, name)) is not None and value < bound:
            raise ValueError(f"{name} must be at least {bound}, not {value}.")


def require_known_tasks(engine: str, tasks: Sequence[str], known: Sequence[str]) -> None:
    if unknown := [task for task in tasks if task not in known]:
        raise ValueError(f"{engine} has no task {unknown[0]!r}; it has {', '.join(known)}.")
