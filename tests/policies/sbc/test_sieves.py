"""The shortcuts behind ``LatentIndex`` never lose the nearest row, and do rule most others out."""

import errno
import os
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from policies import LatentIndex, SBCPolicy
from policies.sbc import code_sieve, search
from policies.sbc.code_sieve import CodeSieve
from policies.sbc.search import MAX_CODE_BYTES, DeviceSieve

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no GPU.")


@pytest.fixture(autouse=True, scope="module")
def small_tables_count_as_large():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(code_sieve, "LEAST_ROWS_TO_GROUP", 2)
        patch.setattr(code_sieve, "_LEAST_VALUES_FOR_PROGRESS", 2**20)
        patch.setattr(search, "_VALUES_AT_ONCE", 2**14)
        yield


def trajectory(rng, rows, size, causes=3):
    """A random walk in a few directions, seen through many noisy columns."""
    walk = np.sin(rng.normal(0, 0.3, (rows, causes)).cumsum(0))
    return walk @ rng.normal(size=(causes, size)) + rng.normal(0, 0.02, (rows, size))


def nearest_by_numpy(latents, query, rows):
    distances = np.abs(latents[rows].astype(float) - query).mean(1)
    distances[np.isnan(distances)] = np.inf
    return rows[distances == distances.min()], distances.min()


@st.composite
def hard_searches(draw):
    """Near ties and exact ones, outliers, and queries far outside the codes' range."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    latents = trajectory(rng, 90, draw(st.sampled_from([3, 65, 256, 260, 1024])))
    twins = rng.choice(90, 30, replace=False)
    latents[twins] = latents[0] + draw(st.sampled_from([0, 1e-3, 0.02])) * rng.normal(
        size=latents[twins].shape
    )
    latents[rng.integers(90, size=3), 0] = draw(st.sampled_from([0, 500, -500, np.nan, np.inf]))
    scale, offset = draw(st.sampled_from([(1, 0), (1e-4, 0), (30, 1000)]))
    latents = (latents * scale + offset).astype(draw(st.sampled_from(["float16", "float32"])))
    query = np.nan_to_num(latents[draw(st.sampled_from([0, 1]))].astype(np.float32), posinf=0)
    query += scale * draw(st.sampled_from([0, 0.01, 1, 100])) * rng.normal(size=len(query))
    return latents, query, np.flatnonzero(rng.random(90) < draw(st.sampled_from([0.4, 1])))


@given(hard_searches(), st.sampled_from([0, 90 * 100, 90 * 400, MAX_CODE_BYTES]))
def test_codes_keep_every_nearest_row_in_any_amount_of_memory(search, max_bytes):
    latents, query, rows = search
    nearest, distance = nearest_by_numpy(*search)
    assert set(nearest) <= set(CodeSieve(latents, max_bytes).contenders(query, rows))
    excluded = np.setdiff1d(np.arange(len(latents)), rows)
    found = LatentIndex(latents, max_code_bytes=max_bytes).nearest(query, excluded)
    assert found == (nearest[0], pytest.approx(distance, 1e-12))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
@given(search=hard_searches())
def test_a_device_keeps_every_nearest_row(device, search):
    latents, query, rows = search
    kept = DeviceSieve(latents, torch.device(device)).contenders(query, rows).tolist()
    assert set(nearest_by_numpy(*search)[0]) <= set(kept) <= set(rows) and kept == sorted(kept)


def test_a_row_whose_every_value_is_rounded_away_from_the_query_is_kept():
    """The range is 0 to 255, so codes are whole numbers: 101 for the nearest row, 100 elsewhere."""
    ends = np.repeat([[0.0], [255.0]], 20, axis=0)
    latents = np.tile(np.vstack([ends, [[100.3], [100.51]]]), 1024).astype(np.float32)
    assert LatentIndex(latents).nearest(np.full(1024, 100.49))[0] == 41


@pytest.mark.parametrize(
    ("make", "max_bytes", "most_kept"),
    [
        (trajectory, MAX_CODE_BYTES, 10),
        (trajectory, 1000 * 72, 30),
        (lambda rng, *shape: rng.normal(size=shape), MAX_CODE_BYTES, 30),
        (lambda rng, *shape: rng.normal(size=shape), 0, 30),
    ],
    ids=["trajectory", "shortest codes in memory", "unstructured", "all on disk"],
)
def test_few_rows_are_left_to_measure(make, max_bytes, most_kept):
    latents, queries = np.split(make(np.random.default_rng(0), 1020, 1024).astype("f2"), [1000])
    sieve = CodeSieve(latents, max_bytes)
    kept = [len(sieve.contenders(x, np.arange(1000))) for x in queries.astype(np.float32)]
    assert np.mean(kept) < most_kept
    in_memory = [level for level in sieve._levels if not is_mapped(level.codes)]
    assert sum(level.codes.nbytes + level.slack.nbytes for level in in_memory) <= max_bytes


def is_mapped(array):
    return array is not None and (
        isinstance(array, np.memmap) or is_mapped(getattr(array, "base", None))
    )


def test_a_full_disk_only_costs_the_codes_that_would_lie_there(monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "posix_fallocate", refuse, raising=False)
    latents = trajectory(np.random.default_rng(0), 100, 256).astype("f2")
    assert LatentIndex(latents, max_code_bytes=0).nearest(latents[7]) == (7, 0)


def test_a_large_mapped_file_is_searched_with_progress(tmp_path, capsys):
    latents = trajectory(np.random.default_rng(0), 5000, 256).astype(np.float16)
    np.save(tmp_path / "latents.npy", latents)
    index = LatentIndex(np.load(tmp_path / "latents.npy", mmap_mode="r"))
    assert [index.nearest(latents[row]) for row in (0, 4999)] == [(0, 0), (4999, 0)]
    assert capsys.readouterr().err.count("Preparing the search: 20/20") == 1


@pytest.mark.parametrize("device", ["cpu:0", pytest.param("cuda", marks=needs_cuda)])
def test_a_table_is_searched_on_its_device(original_demos, encoder, device):
    table = replace(SBCPolicy.from_demos(original_demos, encoder)._table, device=device)
    assert table.index.device == torch.device(device)
    assert table.index.nearest(table.latents[3]) == (3, 0)
