"""Decides which job a worker takes next."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Hashable, Sequence
from itertools import accumulate, pairwise


class Backlog:
    """The numbers of the jobs that nobody holds, in groups of neighbours.

    A worker stays with a group until it is done, so that it can keep what those jobs share, and
    helps with another's only when none is untouched.

    >>> backlog = Backlog([3, 1])
    >>> [backlog.take(worker) for worker in "abab"], len(backlog)
    ([0, 3, 1, 2], 0)
    """

    def __init__(self, group_sizes: Sequence[int]) -> None:
        #: How often each unfinished job has lost its worker.
        self.losses = Counter[int]()
        self._groups = [range(*ends) for ends in pairwise(accumulate(group_sizes, initial=0))]
        self._untouched = (number for number, size in enumerate(group_sizes) if size)
        self._group_of: dict[Hashable, int] = {}
        self._returned = deque[int]()
        self._size = sum(group_sizes)

    def __len__(self) -> int:
        return self._size

    def take(self, worker: Hashable) -> int:
        self._size -= 1
        if self._returned:
            return self._returned.popleft()
        groups, number = self._groups, self._group_of.get(worker)
        if number is None or not groups[number]:
            number = next(self._untouched, None)
        if number is None:
            number = groups.index(max(groups, key=len))
        self._group_of[worker] = number
        job, groups[number] = groups[number][0], groups[number][1:]
        return job

    def give_back(self, job: int) -> None:
        self.losses[job] += 1
        self._returned.append(job)
        self._size += 1
