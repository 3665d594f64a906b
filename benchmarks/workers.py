"""Shares jobs among processes that last for a whole benchmark, so that each loads torch once."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from typing import Any, Self, TypeVar

from envwrappers.progress import track
from envwrappers.workers import worker_pool

Result = TypeVar("Result")


class Workers(contextlib.ExitStack):
    """Some processes, which end with the ``with`` block. A single worker is this process."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.count = count
        self._processes: list[Executor] = []
        self._started: set[Executor] = set()

    def __enter__(self) -> Self:
        if self.count > 1:
            self._processes = [self.enter_context(worker_pool(1)) for _ in range(self.count)]
        return self

    def run(
        self,
        description: str,
        jobs: Sequence[Callable[[], Result]],
        groups: Sequence[Hashable] | None = None,
    ) -> Iterator[tuple[int, Result]]:
        """Yield each job's index and result as it comes in, showing progress.

        Args:
            groups: one for each job. A worker stays with a group until it is done, so that it can
                keep what those jobs share, and helps with another's only when none is left.
        """
        results = self._results(jobs, groups or range(len(jobs)))
        return (next(results) for _ in track(jobs, description))

    def tell_all(self, job: Callable[[], Any]) -> None:
        """Run a job once in each worker process that has had any, and wait for it."""
        for future in [process.submit(job) for process in self._started]:
            future.result()

    def _results(
        self, jobs: Sequence[Callable[[], Result]], groups: Sequence[Hashable]
    ) -> Iterator[tuple[int, Result]]:
        queues: dict[Hashable, deque[int]] = {}
        for index, group in enumerate(groups):
            queues.setdefault(group, deque()).append(index)
        if not self._processes:
            yield from ((index, jobs[index]()) for queue in queues.values() for index in queue)
            return
        untouched = iter(queues.values())
        running: dict[Future[Result], tuple[Executor, deque[int], int]] = {}

        def start_next(process: Executor, queue: deque[int]) -> None:
            if queue := queue or next(untouched, deque()) or max(queues.values(), key=len):
                index = queue.popleft()
                running[process.submit(jobs[index])] = process, queue, index

        for process in self._processes[: len(jobs)]:
            self._started.add(process)
            start_next(process, deque())
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                process, queue, index = running.pop(future)
                result = future.result()
                start_next(process, queue)
                yield index, result
