"""Puts worker processes on the nodes of a Ray cluster, an actor for each."""

from __future__ import annotations

import contextlib
import logging
import math
import socket
from collections.abc import Iterator
from typing import Any

from envwrappers.runtime.workers.process import WorkerLost

_CONNECT_DEADLINE_S = 5.0


@contextlib.contextmanager
def connected(address: str) -> Iterator[None]:
    """Join the cluster for the length of the block. ``auto`` is the one that Ray finds."""
    try:
        import ray
    except ImportError:
        raise ValueError('--ray needs the ray extra. Run: pip install ".[ray]"') from None
    if ray.is_initialized():  # The caller's own connection is theirs to end.
        yield
        return
    if address != "auto":
        _require_listener(address)
    try:
        ray.init(address, logging_level=logging.ERROR)
    except (ConnectionError, RuntimeError) as error:
        raise ValueError(
            f"Cannot join the Ray cluster at {address}: {error}. Run this on one of its nodes."
        ) from error
    try:
        yield
    finally:
        ray.shutdown()


def plan(count: int | None, threads: int, needs_gpu: bool) -> tuple[int, float]:
    """Return how many workers to start, by default all that fit, and each one's share of a GPU."""
    import ray

    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    fitting = [
        int(min(node.get("CPU", 0) // threads, node.get("GPU", 0) if needs_gpu else math.inf))
        for node in nodes
    ]
    if not (room := sum(fitting)):
        needs = f"{threads} CPUs{' and a GPU' * needs_gpu}"
        raise ValueError(f"No node of the Ray cluster has {needs} for a worker.")
    count = count or room
    return count, needs_gpu / math.ceil(count / room)


class RemoteWorker:
    """A ``WorkerProcess`` on some node. Its first answer waits until a node has room for it."""

    def __init__(self, threads: int, patience_s: float, gpus: float) -> None:
        import ray

        host = ray.remote(num_cpus=threads, num_gpus=gpus, scheduling_strategy="SPREAD")
        self._actor: Any = host(_host_class()).remote(threads, patience_s)

    def ask(self, request: bytes) -> bytes:
        import ray

        try:
            answer = ray.get(self._actor.ask.remote(request))
        except ray.exceptions.RayError as error:
            raise WorkerLost(f"Ray says: {str(error).strip()}") from None
        if isinstance(answer, str):
            raise WorkerLost(answer)
        return answer

    def kill(self) -> None:
        import ray

        ray.kill(self._actor)

    close = kill


def _host_class() -> type:
    class Host:  # Local, so that Ray sends its code, and a node without crossview can say so.
        def __init__(self, threads: int, patience_s: float) -> None:
            from envwrappers.runtime.workers.process import WorkerProcess

            self._process = WorkerProcess(threads, patience_s)

        def ask(self, request: bytes) -> bytes | str:
            try:
                return self._process.ask(request)
            except RuntimeError as loss:
                return str(loss)

    return Host


def _require_listener(address: str) -> None:
    """Ray itself would keep trying for minutes."""
    host, _, port = address.rpartition(":")
    if not (host and "/" not in host and port.isdecimal() and 0 < int(port) < 2**16):
        raise ValueError(f"--ray takes the head node's HOST:PORT, or auto, not {address!r}.")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_DEADLINE_S).close()
    except OSError as error:
        raise ValueError(
            f"No Ray cluster answers at {address} ({error.strerror or error}). "
            "Start one with: ray start --head"
        ) from error
