"""Kills and stops engines and workers at random, but only those that this process started."""

from __future__ import annotations

import contextlib
import faulthandler
import os
import random
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from benchmarks.performance.soak.tally import Tally
from envwrappers.runtime.workers.process import own_workers

# Each fault's share. A stop costs a whole deadline, and a new worker has to load torch.
_FAULTS = {
    ("engine", signal.SIGKILL): 12,
    ("engine", signal.SIGSTOP): 2,
    ("worker", signal.SIGKILL): 5,
    ("worker", signal.SIGSTOP): 1,
}
_SECONDS_BETWEEN_LOOKS = 0.05
_SECONDS_BETWEEN_READINGS = 1.0


class Saboteur:
    """Works on a thread for the length of a ``with`` block, at the pace of the journal's lines.

    The first faults are one of each kind. It ends this process if the journal stops growing.

    Args:
        take_stock: called every second or so, and at the end.
    """

    def __init__(
        self,
        journal: Path,
        tally: Tally,
        take_stock: Callable[[], None],
        episodes_per_fault: int,
        hang_s: float,
        seed: int,
    ) -> None:
        self._journal, self._tally, self._take_stock = journal, tally, take_stock
        self._episodes_per_fault, self._hang_s = episodes_per_fault, hang_s
        self._random = random.Random(seed)
        self._untried = list(_FAULTS)
        self._over = threading.Event()
        self._thread = ThreadPoolExecutor(1)

    def __enter__(self) -> None:
        self._journal.touch()
        self._watching = self._thread.submit(self._watch)

    def __exit__(self, *_: object) -> None:
        self._over.set()
        self._thread.shutdown()
        self._watching.result()  # A saboteur that broke down must not pass for a calm run.
        self._take_stock()

    def _watch(self) -> None:
        episodes_to_fault, grew_at, read_at = self._gap(), time.monotonic(), 0.0
        with self._journal.open("rb") as lines:
            lines.seek(0, os.SEEK_END)
            while not self._over.wait(self._random.uniform(0, 2 * _SECONDS_BETWEEN_LOOKS)):
                now = time.monotonic()
                self._tally.longest_wait_s = max(self._tally.longest_wait_s, now - grew_at)
                if ended := lines.read().count(b"\n"):
                    episodes_to_fault, grew_at = episodes_to_fault - ended, now
                elif now - grew_at > self._hang_s:
                    print(f"The soak hung: no episode in {self._hang_s:g} s.", file=sys.stderr)
                    faulthandler.dump_traceback()
                    for worker in own_workers():  # A stopped one would stay.
                        worker.kill()
                    os._exit(1)
                if now - read_at > _SECONDS_BETWEEN_READINGS:
                    self._take_stock()
                    read_at = now
                if episodes_to_fault <= 0 and self._strike():
                    episodes_to_fault = self._gap()

    def _gap(self) -> float:
        return self._random.uniform(0, 2 * self._episodes_per_fault) + 1

    def _strike(self) -> bool:
        drawn = self._random.choices(list(_FAULTS), list(_FAULTS.values()))
        kind, fault = (self._untried or drawn)[0]
        with contextlib.suppress(psutil.Error):
            victims = own_workers()
            if kind == "engine":
                victims = [x for each in victims for x in each.children() if x.name() == "vizdoom"]
            unhurt = (psutil.STATUS_RUNNING, psutil.STATUS_SLEEPING)
            if victims := [each for each in victims if each.status() in unhurt]:
                self._random.choice(victims).send_signal(fault)
                fate = "killed" if fault == signal.SIGKILL else "stopped"
                self._tally.faults[f"{kind}s {fate}"] += 1
                del self._untried[:1]
                return True
        return False
