"""The one cache of episodes."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from policies.training.cache import Collector, cached, is_whole, read_entry, write_entry
from policies.training.distributed import SINGLE_PROCESS

ROW = np.dtype([("image", np.uint8, (2, 3)), ("won", bool)])


def test_chunks_join_into_arrays_that_numpy_reads(tmp_path):
    rows = np.zeros(1200, ROW)  # The length in the header grows from one digit to four.
    rows["image"] = np.random.default_rng(0).integers(256, size=(1200, 2, 3))
    chunks = [{"rows": rows[:2], "none": np.zeros((0, 2))}, {"rows": rows[2:]}]
    write_entry(tmp_path / "a.b", [*chunks, {"reversed": np.arange(6).reshape(3, 2)[::-1]}])
    assert np.array_equal(np.load(tmp_path / "a.b/rows.npy"), rows)
    entry = read_entry(tmp_path / "a.b")
    assert entry["none"].shape == (0, 2) and entry["reversed"].tolist() == [[4, 5], [2, 3], [0, 1]]


@pytest.mark.parametrize(
    "damage",
    [
        lambda file: file.unlink(),
        lambda file: file.write_bytes(file.read_bytes()[:-1]),
        lambda file: file.write_bytes(file.read_bytes()[:-1] + b"\1"),
    ],
)
def test_an_entry_is_made_again_only_if_damaged_or_made_by_something_else(damage, tmp_path):
    def value(new, made_by="code"):
        return cached(tmp_path / "a", lambda: [{"x": np.array([new])}], made_by)["x"].item()

    assert [value(1), value(2)] == [1, 1]
    damage(tmp_path / "a/x.npy")
    assert [value(3), value(4, "other code")] == [3, 4]


def test_a_failed_write_leaves_the_old_entry_and_nothing_else(tmp_path):
    def failing():
        yield {"x": np.ones(2)}
        raise ValueError("The video ends early.")

    write_entry(tmp_path / "a", [{"x": np.zeros(1)}])
    with pytest.raises(ValueError, match="ends early"):
        write_entry(tmp_path / "a", failing())
    assert is_whole(tmp_path / "a") and read_entry(tmp_path / "a")["x"].tolist() == [0]
    assert [each.name for each in tmp_path.iterdir()] == ["a"]


@pytest.mark.parametrize(("cores", "while_learning"), [(1, 1), (2, 1), (4, 3), (16, 4)])
def test_learning_leaves_a_core_to_the_worker(cores, while_learning, tmp_path, monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda **_: cores)
    run, before = SimpleNamespace(group=SINGLE_PROCESS), torch.get_num_threads()
    torch.set_num_threads(4)
    try:
        with Collector(run, tmp_path, print, rounds=1) as collector:
            write_entry(collector.folder_of(0), [{"x": np.zeros(1)}])
            with collector.latest(0, 1):
                assert torch.get_num_threads() == while_learning
        assert torch.get_num_threads() == 4
    finally:
        torch.set_num_threads(before)
