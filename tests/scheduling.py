"""Shares the test files among pytest-xdist's workers, so that no core idles."""

import re

from xdist.scheduler import LoadFileScheduling

# These mostly wait for a game that runs in real time. One worker takes them all, so that the
# others always have work for the cores.
_REAL_TIME = re.compile("minetest|desktop")
# A long file that started last would leave the other workers with nothing to do.
_LONG = re.compile(
    r"tests/(test_installing|test_guides|benchmarks/|crossview/(ui/|test_cluster)|envwrappers/"
    r"|policies/(rocket\d|prompting|relabelling|training)/)"
)


def starting_rank(test_id):
    """Return a number that is lower for the tests that should start sooner."""
    return 0 if _REAL_TIME.search(test_id) else 1 if _LONG.match(test_id) else 2


class ByFileWithRealTimeTogether(LoadFileScheduling):
    def _split_scope(self, nodeid):
        return "real time" if _REAL_TIME.search(nodeid) else super()._split_scope(nodeid)
