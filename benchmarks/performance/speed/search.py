"""Exact L1 search, one query at a time, against faiss."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.performance.speed import search_latents
from benchmarks.performance.speed.search_latents import SIZE, encoded_parts
from benchmarks.performance.speed.timing import Conditions, Row, median_ms
from policies import LatentIndex

_INDEXED_PARTS = range(30)
_QUERY_PARTS = range(30, 35)  # One of each task, and none of their scenes is indexed.
_REAL = {
    "Doom, widened latents": search_latents.widened_latents,
    "Doom, convolution features": search_latents.convolution_features,
}
_REAL_TARGET, _UNSTRUCTURED_TARGET = 8, 3
_QUERIES_PER_ROUND = 10  # So that a round's time includes the slow queries.


def measure(conditions: Conditions) -> Iterator[Row]:
    try:
        import faiss
    except ImportError as error:
        raise ValueError("Timing the search needs faiss: pip install -e '.[speed]'") from error
    faiss.omp_set_num_threads(conditions.threads)
    if conditions.small:
        rounds, indexed, held_out = 1, encoded_parts(range(1), 40), encoded_parts(range(5, 6), 20)
    else:
        rounds = 10
        indexed, held_out = encoded_parts(_INDEXED_PARTS, 10_000), encoded_parts(_QUERY_PARTS, 1000)
    rng = np.random.default_rng(0)
    shape = (rounds + 1, _QUERIES_PER_ROUND)
    for name, rows_of in _REAL.items():
        latents, frames = (np.vstack([*map(rows_of, parts)]) for parts in (indexed, held_out))
        queries = rng.choice(frames, shape, replace=False)
        yield _row(faiss, name, latents, queries, _REAL_TARGET, conditions.device)
    latents = np.vstack([_normal(rng, len(part)) for part in indexed])
    queries = _normal(rng, *shape)
    yield _row(faiss, "random normal", latents, queries, _UNSTRUCTURED_TARGET, conditions.device)


def _normal(rng: np.random.Generator, *leading: int) -> np.ndarray:
    return rng.standard_normal((*leading, SIZE), np.float32).astype(np.float16)


def _row(
    faiss: Any, name: str, latents: np.ndarray, queries: np.ndarray, target: float, device: str
) -> Row:
    """Both get the same values. We keep them in float16, as S-BC does; faiss has only float32."""
    queries = queries.astype(np.float32)
    flat = faiss.IndexFlat(SIZE, faiss.METRIC_L1)
    for part in np.array_split(latents, 8):
        flat.add(part.astype(np.float32))
    LatentIndex(latents[:1], device).nearest(queries[0, 0])  # Loads the compiled loops.
    started = time.perf_counter()
    index = LatentIndex(latents, device)
    index.nearest(queries[0, 0])
    first_search_s = time.perf_counter() - started
    theirs, ours = list[int](), list[int]()
    contenders = {
        "faiss": lambda n: theirs.extend(flat.search(x[None], 1)[1].item() for x in queries[n]),
        "ours": lambda n: ours.extend(index.nearest(x)[0] for x in queries[n]),
    }
    times_ms = median_ms(f"Search, {name}", contenders, len(queries) - 1)
    return Row(
        f"Search, {name}",
        "query",
        times_ms["faiss"] / _QUERIES_PER_ROUND,
        times_ms["ours"] / _QUERIES_PER_ROUND,
        target,
        f"the same row for {np.equal(theirs, ours).sum()} of {len(ours)} queries; "
        f"our first search takes {first_search_s:.1f} s",
    )
