"""What a worker is asked, and how it answers. Messages are pickles between our own processes."""

from __future__ import annotations

import contextlib
import os
import pickle
import platform
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cloudpickle

from envwrappers.runtime.workers.work import Work


class RequestHandler:
    """A worker's side. Each request names one of these methods."""

    _work: Work[Any, Any]

    def begin(self, work: bytes, directory: Path, shared: Sequence[Path]) -> None:
        with contextlib.suppress(OSError):  # Another machine needs it only for relative paths.
            os.chdir(directory)
        for path in shared:
            if not path.exists():
                raise ValueError(
                    f"The worker on {platform.node()} does not see {path}. Every node needs that "
                    "folder, shared, under the same path."
                )
        self._work = pickle.loads(work)

    def do(self, job: Any) -> Any:
        return self._work.do(job)

    def redo(self, job: Any) -> Any:
        return self._work.redo(job)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(*arguments)

    def ping(self) -> None:
        """An answer shows that the worker lives."""

    def end(self) -> None:
        self._work.close()
        del self._work

    def answer(self, request: bytes) -> bytes:
        try:
            method, arguments = pickle.loads(request)
            return cloudpickle.dumps((getattr(self, method)(*arguments), None))
        except Exception as error:
            return cloudpickle.dumps((None, _portable(error)))


def request(method: str, *arguments: Any) -> bytes:
    return cloudpickle.dumps((method, arguments))


def result_of(answer: bytes) -> Any:
    """Return what the worker's method did, or raise what it raised."""
    result, error = pickle.loads(answer)
    if error is not None:
        raise error
    return result


def _portable(error: Exception) -> Exception:
    note = f"In a worker on {platform.node()}:\n{''.join(traceback.format_exception(error))}"
    try:
        error = pickle.loads(cloudpickle.dumps(error))
    except Exception:  # It holds an open file, say, or cannot be built again from its args.
        error = RuntimeError(f"{type(error).__name__}: {error}")
    error.add_note(note)
    return error
