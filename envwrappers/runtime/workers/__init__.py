"""Worker processes, on this machine or on a Ray cluster."""

from envwrappers.runtime.workers.background import BackgroundWorker
from envwrappers.runtime.workers.pinned import Pinned
from envwrappers.runtime.workers.process import WorkerLost
from envwrappers.runtime.workers.work import Work

__all__ = ["BackgroundWorker", "Pinned", "Work", "WorkerLost"]
