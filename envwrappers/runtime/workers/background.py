"""One worker, for a trainer that plays in the background while it learns."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from envwrappers.runtime.workers.messages import request, result_of
from envwrappers.runtime.workers.process import PATIENCE_S, WorkerLost, WorkerProcess
from envwrappers.runtime.workers.work import Result


class BackgroundWorker(contextlib.ExitStack):
    """Starts at the first call, and ends with the ``with`` block, in the middle of a call too."""

    def __init__(self, patience_s: float = PATIENCE_S) -> None:
        super().__init__()
        self._patience_s = patience_s
        self._worker: WorkerProcess | None = None

    def submit(self, function: Callable[..., Result], *arguments: Any) -> Future[Result]:
        """Calls run in order. A result raises the call's own error, or ``WorkerLost``."""
        if self._worker is None:
            self._worker = WorkerProcess(1, self._patience_s)
            self.callback(self._worker.close)
            self._listener = self.enter_context(ThreadPoolExecutor(1))
            self.callback(self._worker.kill)  # This comes first, or the listener would wait on.
        return self._listener.submit(_ask, self._worker, request("call", function, *arguments))


def _ask(worker: WorkerProcess, message: bytes) -> Any:
    try:
        answer = worker.ask(message)
    except WorkerLost as loss:
        raise WorkerLost(f"The background worker was lost: {loss}.") from None
    return result_of(answer)
