"""Shares jobs among processes, on this machine or on a Ray cluster."""

from envwrappers.workers.background import BackgroundWorker
from envwrappers.workers.pinned import Pinned
from envwrappers.workers.process import WorkerLost
from envwrappers.workers.sharing import Workers
from envwrappers.workers.work import Work

__all__ = ["BackgroundWorker", "Pinned", "Work", "WorkerLost", "Workers"]
