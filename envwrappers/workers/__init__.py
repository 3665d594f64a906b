"""Shares jobs among processes, on this machine or on a Ray cluster."""

from envwrappers.workers.pinned import Pinned
from envwrappers.workers.pool import worker_pool
from envwrappers.workers.process import WorkerLost
from envwrappers.workers.sharing import Workers
from envwrappers.workers.work import Work

__all__ = ["Pinned", "Work", "WorkerLost", "Workers", "worker_pool"]
