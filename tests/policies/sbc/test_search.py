from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from policies import LatentIndex
from tests.envwrappers.demos.harness import peak_bytes


def brute_force(latents, query, excluded=()):
    """Works in fractions, so nothing is rounded."""
    distances = {
        row: sum(abs(Fraction(a) - Fraction(b)) for a, b in zip(values, query, strict=True))
        for row, values in enumerate(latents)
        if row not in excluded
    }
    return {row: float(total / len(query)) for row, total in distances.items()}


@given(st.data(), st.sampled_from([16, 32]), st.integers(1, 12), st.integers(1, 40))
def test_the_nearest_row_is_the_one_that_brute_force_finds(data, bits, rows, size):
    values = st.floats(width=bits, allow_nan=False, allow_infinity=False)
    latents = data.draw(arrays(f"float{bits}", (rows, size), elements=values))
    query = data.draw(arrays(f"float{bits}", size, elements=values))
    excluded = data.draw(st.sets(st.integers(0, rows - 1), max_size=rows - 1))
    expected = brute_force(latents.tolist(), query.tolist(), excluded)
    row, distance = LatentIndex(latents).nearest(query, excluding=list(excluded))
    assert [distance, expected[row]] == pytest.approx([min(expected.values())] * 2, 1e-12, 0)


@pytest.mark.parametrize("kind", [np.float16, np.float32])
def test_at_vpts_size(kind):
    rng = np.random.default_rng(0)
    latents = rng.normal(size=(500, 1024)).astype(kind)
    for query in rng.normal(size=(5, 1024)).astype(np.float32):
        distances = np.abs(latents.astype(float) - query).mean(1)
        expected = distances.argmin(), pytest.approx(distances.min(), 1e-12)
        assert LatentIndex(latents).nearest(query) == expected


def test_every_finite_float16_is_read_exactly():
    halves = np.arange(2**16).astype(np.uint16).view(np.float16)
    finite = halves[np.isfinite(halves)]
    assert LatentIndex(finite[None]).nearest(finite) == (0, 0.0)


def test_the_distance_is_l1_and_not_l2():
    assert LatentIndex([[2, 2], [0, 3]]).nearest([0, 0]) == (1, 1.5)


def test_the_first_of_equal_rows_wins():
    index = LatentIndex([[5, 5], [1, 0], [0, -1], [1, 0]])
    found = [index.nearest([0, 0], excluding) for excluding in (None, [], [1], slice(1, 3))]
    assert found == [(1, 0.5), (1, 0.5), (2, 0.5), (3, 0.5)]


@pytest.mark.parametrize(
    "latents",
    [[[2**24, 0.5], [2**24, 0.25]], [[3e38, 3e38], [3e38, 2e38]]],
    ids=["rounded away", "overflowing"],
)
def test_sums_that_float32_cannot_tell_apart(latents):
    assert LatentIndex(latents).nearest([0, 0])[0] == 1


@pytest.mark.parametrize("kind", [np.float16, np.float32])
def test_rows_that_are_not_finite_are_passed_over(kind):
    index = LatentIndex(np.array([[np.nan], [-np.inf], [9]], kind))
    assert index.nearest([0]) == (2, 9)
    with pytest.raises(ValueError, match="Every row is excluded"):
        index.nearest([0], excluding=[2])


def test_the_callers_array_is_shared_and_left_writable():
    latents = np.zeros((2, 2), np.float32)
    index = LatentIndex(latents)
    latents[1] = 7
    assert index.nearest([7, 7]) == (1, 0)


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ([1], r"shape \(2,\)"),
        ([[1, 2]], r"shape \(2,\)"),
        (None, r"shape \(2,\)"),
        ([np.nan, 0], "NaN or infinity"),
        ([0, np.inf], "NaN or infinity"),
    ],
)
def test_a_bad_query_is_refused(query, cause):
    with pytest.raises(ValueError, match=cause):
        LatentIndex([[0, 0]]).nearest(query)


@pytest.mark.parametrize("latents", [[], [[]], [1, 2], [[[1]]], [["a"]], [[1j]]])
def test_bad_latents_are_refused(latents):
    with pytest.raises(ValueError, match=r"shape \(rows, size\)"):
        LatentIndex(latents)


def test_a_search_never_copies_the_rows():
    """Beside the codes, which torch holds, it takes a sample of a fixed size and a few columns."""
    latents = np.random.default_rng(0).random((100_000, 128), np.float32).astype(np.float16)

    def search():
        assert LatentIndex(latents).nearest(latents[77_777]) == (77_777, 0)

    assert peak_bytes(search) < latents.nbytes / 4
