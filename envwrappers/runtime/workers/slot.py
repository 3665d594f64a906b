"""The owner's side of one worker."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from envwrappers.runtime.workers.backlog import Backlog
from envwrappers.runtime.workers.cluster import RemoteWorker
from envwrappers.runtime.workers.messages import request, result_of
from envwrappers.runtime.workers.process import WorkerProcess


class WorkerSlot:
    """The place of one worker, which is filled when it is needed.

    Attributes:
        answer: to the request that is out, if any.
        job: that request's number among the jobs, if it is one.
        has_work: the worker has confirmed that it holds this run's ``Work``.
    """

    def __init__(self, start: Callable[[], WorkerProcess | RemoteWorker]) -> None:
        self.answer: Future[bytes] | None = None
        self.job: int | None = None
        self.has_work = False
        self.failed_starts = 0
        self._start = start
        self._worker: WorkerProcess | RemoteWorker | None = None

    @property
    def is_empty(self) -> bool:
        return self._worker is None

    def start_next(self, opening: bytes, jobs: Sequence[Any], backlog: Backlog) -> None:
        if self.has_work:
            self.job = backlog.take(self)
            self.ask(request("redo" if backlog.losses[self.job] else "do", jobs[self.job]))
        else:
            self.ask(opening)

    def ask(self, message: bytes) -> None:
        if self._worker is None:
            self._worker, self._listener = self._start(), ThreadPoolExecutor(1)
        self.answer = self._listener.submit(self._worker.ask, message)

    def collect(self) -> Any:
        assert self.answer is not None
        result = result_of(self.answer.result())
        self.answer, self.job, self.has_work, self.failed_starts = None, None, True, 0
        return result

    def stop(self) -> None:
        if self._worker is not None:
            self._worker.kill()
            self._listener.shutdown()
            self._worker.close()
        self._worker, self.answer, self.job, self.has_work = None, None, None, False
