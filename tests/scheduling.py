"""Says which tests are heavy, and shares the files among workers so that no core idles."""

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
_HEAVY = re.compile(
    r"test_(cluster|soak|scale|firefox)\.py|minetest/test_(controls|lifetime)|desktop/test_input"
    r"|prompted/test_golden\.py::test_full_size"
)
# Through these, `make test` still plays every engine.
_OF_EVERY_ENGINE = re.compile(r"tests/(test_guides|envwrappers/test_conformance)\.py")


def is_heavy(test_id, fixtures):
    """Say whether a test is left to ``make test-all``."""
    in_another_python = not {"engines_python", "oldest_python"}.isdisjoint(fixtures)
    return bool(_HEAVY.search(test_id)) or (
        in_another_python and not _OF_EVERY_ENGINE.match(test_id)
    )


def starting_rank(test_id):
    """Return a number that is lower for the tests that should start sooner."""
    return 0 if _REAL_TIME.search(test_id) else 1 if _LONG.match(test_id) else 2


class ByFileWithRealTimeTogether(LoadFileScheduling):
    def _split_scope(self, nodeid):
        return "real time" if _REAL_TIME.search(nodeid) else super()._split_scope(nodeid)
