"""What a worker does with each job."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Generic, TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")


class Work(ABC, Generic[Job, Result]):
    """Each worker gets a copy, which may keep an engine or a network from one job to the next."""

    @abstractmethod
    def do(self, job: Job) -> Result: ...

    def redo(self, job: Job) -> Result:
        """Do a job whose last worker was lost, perhaps after it had written some files or all."""
        return self.do(job)

    def close(self) -> None:
        """Let go of what was kept. This comes before any copy is made, too."""


class PlainWork(Work[Job, Result]):
    def __init__(self, function: Callable[[Job], Result]) -> None:
        self._function = function

    def do(self, job: Job) -> Result:
        return self._function(job)
