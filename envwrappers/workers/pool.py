"""A plain pool, for a trainer that plays in the background while it learns."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.connection import Connection


@contextlib.contextmanager
def worker_pool(workers: int) -> Iterator[ProcessPoolExecutor]:
    """Yield a pool whose workers end, mid-job too, when the block or this process does.

    Their engines go with them, through ``envwrappers.reaper``.
    """
    context = multiprocessing.get_context("spawn")  # A fork would inherit torch's threads.
    lifeline, held_end = context.Pipe(duplex=False)
    pool = ProcessPoolExecutor(workers, context, _exit_with_parent, (lifeline,))
    try:
        yield pool
    finally:
        held_end.close()
        pool.shutdown(cancel_futures=True)
        lifeline.close()


def _exit_with_parent(lifeline: Connection) -> None:
    def wait_then_exit() -> None:
        lifeline.poll(None)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent reports Ctrl-C, once.
    threading.Thread(target=wait_then_exit, daemon=True).start()
