"""Hands out jobs, and replaces the workers that are lost."""

from __future__ import annotations

import contextlib
import os
import sys
import tempfile
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from pathlib import Path
from typing import Any, Self

import cloudpickle

from envwrappers.errors import require_positive
from envwrappers.runtime.progress import track
from envwrappers.runtime.workers import cluster
from envwrappers.runtime.workers.backlog import Backlog
from envwrappers.runtime.workers.messages import request
from envwrappers.runtime.workers.process import PATIENCE_S, WorkerLost, WorkerProcess
from envwrappers.runtime.workers.slot import WorkerSlot
from envwrappers.runtime.workers.work import Job, PlainWork, Result, Work

ATTEMPTS = 3


class Workers(contextlib.ExitStack):
    """Processes that last until the ``with`` block ends, so that each loads torch once.

    Args:
        count: by default one, which is this process; on a cluster, as many as fit.
        ray: the address of a Ray cluster to run them on.
        threads: what torch and BLAS may use in each process that is started. By default they share
            this machine's cores, and have one each on a cluster.
        device: on a cluster, ``cuda`` gets each a GPU, or a share if they outnumber the GPUs.
        patience_s: how long a worker may give no sign of life, or a cluster have room for none.

    Attributes:
        lost: how many workers have been replaced.
    """

    def __init__(
        self,
        count: int | None = None,
        ray: str | None = None,
        *,
        threads: int | None = None,
        device: str = "cpu",
        patience_s: float = PATIENCE_S,
    ) -> None:
        super().__init__()
        for name, value in (("workers", count), ("threads", threads)):
            if value is not None and value < 1:
                raise ValueError(f"{name} must be at least 1, not {value}.")
        require_positive(patience_s=patience_s)
        if ray is not None and device.startswith("cuda:"):
            raise ValueError(f"Ray gives each worker its GPU, so ask for cuda and not {device}.")
        self.count = count or 1
        self.lost = 0
        self._wanted, self._ray, self._patience_s = count, ray, patience_s
        self._threads = threads or (share_of_cores(self.count) if ray is None and count else 1)
        self._needs_gpu, self._gpus = device == "cuda", 0.0
        self._slots: list[WorkerSlot] = []

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            if self._ray is not None:
                stack.enter_context(cluster.connected(self._ray))
                self.count, self._gpus = cluster.plan(self._wanted, self._threads, self._needs_gpu)
            if self._ray is not None or self.count > 1:
                self._slots = [WorkerSlot(self._start_worker) for _ in range(self.count)]
            for slot in self._slots:
                stack.callback(slot.stop)
            self.push(stack.pop_all())
        return self

    @property
    def is_this_process(self) -> bool:
        return not self._slots

    @staticmethod
    def of(workers: int | Workers) -> contextlib.AbstractContextManager[Workers]:
        """For a ``with`` block: that many new workers, or those given, which stay open."""
        return contextlib.nullcontext(workers) if isinstance(workers, Workers) else Workers(workers)

    def run(
        self,
        description: str,
        work: Work[Job, Result] | Callable[[Job], Result],
        jobs: Sequence[Job],
        *,
        group_sizes: Sequence[int] | None = None,
        in_order: bool = False,
        reads: Sequence[Path] = (),
        writes: Path | None = None,
    ) -> Generator[tuple[Job, Result], None, None]:
        """Yield each job with its result, once, as it comes in. A job's own error is raised here.

        A job whose worker is lost is run again, and the third loss raises ``WorkerLost``.

        Args:
            description: for the progress bar.
            group_sizes: lengths of the runs of jobs that share something, such as an engine.
            in_order: hold a result back until those of the jobs before it are in.
            reads: files or folders that every worker must see.
            writes: a folder, which must be the very same one for every worker.
        """
        work = work if isinstance(work, Work) else PlainWork(work)
        with contextlib.ExitStack() as stack:
            if self.is_this_process:
                stack.callback(work.close)
                results: Iterator[tuple[int, Result]] = enumerate(work.do(job) for job in jobs)
            else:
                work.close()
                shared = [path.absolute() for path in reads]
                if writes and self._ray is not None:
                    shared.append(stack.enter_context(_token_in(writes)))
                opening = request("begin", cloudpickle.dumps(work), Path.cwd(), shared)
                sharing = self._share(opening, jobs, Backlog(group_sizes or [len(jobs)]))
                results = stack.enter_context(contextlib.closing(sharing))
            results = _in_order(results) if in_order else results
            for _ in stack.enter_context(contextlib.closing(track(jobs, description))):
                number, result = next(results)
                yield jobs[number], result
            next(results, None)  # Lets the workers close their engines.

    def _share(
        self, opening: bytes, jobs: Sequence[Any], backlog: Backlog
    ) -> Generator[tuple[int, Any], None, None]:
        # Live workers come first: on a full cluster, a new one would wait for their places.
        slots = sorted(self._slots, key=lambda slot: slot.is_empty)[: len(jobs)]
        try:
            while backlog or any(slot.job is not None for slot in slots):
                for slot in slots:
                    if backlog and not slot.answer:
                        slot.start_next(opening, jobs, backlog)
                for slot in self._wait(slots):
                    job = slot.job
                    try:
                        result = slot.collect()
                    except WorkerLost as loss:
                        self._replace(slot, job, jobs, backlog, loss)
                        continue
                    if job is not None:
                        backlog.losses.pop(job, None)
                        yield job, result
            _end_work([slot for slot in slots if slot.has_work and not slot.answer])
        finally:
            for slot in slots:
                if slot.answer or slot.has_work:
                    slot.stop()

    def _wait(self, slots: Sequence[WorkerSlot]) -> list[WorkerSlot]:
        """Return those that have an answer. A job may take any time, but a place to run not."""
        asked = {slot.answer: slot for slot in slots if slot.answer}
        lacks_room = self._ray is not None and not any(slot.has_work for slot in slots)
        if done := wait(asked, self._patience_s if lacks_room else None, FIRST_COMPLETED).done:
            return [asked[answer] for answer in done]
        raise WorkerLost(
            f"The Ray cluster has had no room for a worker in {self._patience_s:g} s. Each needs "
            f"{self._threads} CPUs and {self._gpus:g} GPUs."
        )

    def _replace(
        self,
        slot: WorkerSlot,
        job: int | None,
        jobs: Sequence[Any],
        backlog: Backlog,
        loss: WorkerLost,
    ) -> None:
        slot.stop()
        self.lost += 1
        if job is None:
            slot.failed_starts += 1
            if slot.failed_starts >= ATTEMPTS:
                cause = f"The last time, {loss}"
                raise WorkerLost(f"A worker failed to start {ATTEMPTS} times. {cause}")
        else:
            backlog.give_back(job)
            if backlog.losses[job] >= ATTEMPTS:
                raise WorkerLost(
                    f"{jobs[job]} lost its worker {ATTEMPTS} times. The last time, {loss}."
                )
        print(f"A worker was lost, and is replaced: {loss}".splitlines()[0], file=sys.stderr)
        for other in self._slots:  # Idle ones may have gone with it, and must not use up attempts.
            if other.has_work and not other.answer:
                other.ask(request("ping"))

    def _start_worker(self) -> WorkerProcess | cluster.RemoteWorker:
        if self._ray is None:
            return WorkerProcess(self._threads, self._patience_s)
        return cluster.RemoteWorker(self._threads, self._patience_s, self._gpus)


def share_of_cores(workers: int) -> int:
    """Return each worker's threads, within what Slurm or a container allows this process."""
    import joblib  # It is slow to import.

    share = max(1, joblib.cpu_count(only_physical_cores=True) // workers)
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(share, int(limit) or share) if limit.isdecimal() else share


@contextlib.contextmanager
def _token_in(folder: Path) -> Iterator[Path]:
    """Yield a file that shows a shared folder from a node's own of the same name."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(prefix=".crossview-shared-", dir=folder) as token:
        yield Path(token.name)


def _in_order(results: Iterator[tuple[int, Result]]) -> Iterator[tuple[int, Result]]:
    early, due = dict[int, Result](), 0
    for number, result in results:
        early[number] = result
        while due in early:
            yield due, early.pop(due)
            due += 1


def _end_work(slots: Sequence[WorkerSlot]) -> None:
    for slot in slots:
        slot.ask(request("end"))
    for slot in slots:
        with contextlib.suppress(WorkerLost):  # Its results are all in.
            slot.collect()
            slot.has_work = False
