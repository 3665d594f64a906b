from dataclasses import replace

import numpy as np
import pytest

from envwrappers.demos import RecordDemos
from policies.gail import trainer
from policies.tuning.demos import DecodedDemos
from tests.policies.tuning.lamps import Lamps


@pytest.fixture(scope="module")
def dawdling(tmp_path_factory):
    """A demonstration whose classes are (576, 60), two null ones, and (1, 71)."""
    with RecordDemos(Lamps(), tmp_path_factory.mktemp("dawdling")) as env:
        env.reset(seed=0)
        for action in ({"back": 1}, {}, {"camera": (0.1, 0)}, {"camera": (0.6, 0)}):
            env.step(action)
    return env.last_demo


def filled(folder, demo, nulls):
    return DecodedDemos(folder, [demo], lambda chunks: (np.arange(len(x)) for x in chunks), nulls)


@pytest.mark.parametrize(
    ("nulls", "ours", "skipped"),
    [("auto", True, False), ("auto", False, True), ("keep", False, False), ("skip", True, True)],
)
def test_null_steps_are_skipped_only_in_foreign_recordings_by_default(
    dawdling, tmp_path, nulls, ours, skipped
):
    cache = filled(tmp_path, dawdling if ours else replace(dawdling, metadata={}), nulls)
    rows, actions = cache.read(0, 1, 99)
    assert actions.tolist() == ([] if skipped else [[0, 60]] * 2) + [[1, 71]]
    assert rows.tolist() == ([1] if skipped else [1, 2, 3])


def test_a_folder_too_large_for_memory_is_sampled_evenly(dawdling, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "_MAX_DEMONSTRATED_STEPS_IN_MEMORY", 2)
    cache, rng = filled(tmp_path, dawdling, "keep"), np.random.default_rng(0)
    rows = np.array([trainer._sample_demonstrations(cache, rng)[0].tolist() for _ in range(200)])
    assert rows.shape == (200, 2)
    np.testing.assert_allclose(np.bincount(rows.astype(int).ravel()), 100, atol=25)
