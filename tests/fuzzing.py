"""Damages real files and messages, and runs readers under a cap on memory and time."""

import copy
import functools
import json
import operator
import resource

import psutil
from hypothesis import strategies as st

from tests.forks import in_a_fork

_MORE_MEMORY_BYTES = 400 * 2**20
_CPU_SECONDS = 10
DEEP = "[" * 100_000 + "]" * 100_000

_EDGES = [0, -1, 1, 2, 255, 4097, 65_536, 2**31, 2**63, 10**99, 10**400, 1e308, -1e-320, 0.5]
_EDGES += ["", "1", "\0", "\ud800", "../x", "\x1b[2J", float("nan"), float("inf")]
values = st.sampled_from(_EDGES) | st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=4,
)


@st.composite
def damaged(draw, content):
    """The bytes with up to three stretches cut, overwritten or inserted."""
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(content)))
        new = draw(st.binary(max_size=4) | st.sampled_from([b"\xff" * 4, b"\0" * 4, b"\n", b"9"]))
        cut = draw(st.sampled_from([len(new), len(new), 0, 20, len(content)]))
        content = content[:start] + new + content[start + cut :]
    return content


@st.composite
def altered(draw, document):
    """The JSON data with one value, at any depth, replaced or removed."""
    holder = [copy.deepcopy(document)]
    *path, last = draw(st.sampled_from(list(_paths(holder))))
    parent = functools.reduce(operator.getitem, path, holder)
    if path and draw(st.integers(0, 4)) == 4:
        del parent[last]
    else:
        parent[last] = draw(values)
    return holder[0]


def spoilt_json(document):
    """The bytes of JSON data, with either kind of damage."""
    as_bytes = altered(document).map(lambda each: json.dumps(each).encode())
    return as_bytes | damaged(json.dumps(document).encode())


def _paths(node):
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield from ((key, *rest) for rest in [*_paths(node[key]), ()])


def under_caps(work):
    """Run the work with 400 MB more than this process has, and ten seconds of CPU time."""

    def capped():
        memory = psutil.Process().memory_info().vms + _MORE_MEMORY_BYTES
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
        resource.setrlimit(resource.RLIMIT_CPU, (_CPU_SECONDS, _CPU_SECONDS))
        work()

    assert in_a_fork(capped) == 0
