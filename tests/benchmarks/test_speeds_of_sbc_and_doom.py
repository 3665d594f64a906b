"""The rows for the search, encoding and Doom, shrunk. Only their agreement is checked."""

import re

import numpy as np
import pytest

from benchmarks.performance.speed import doom, encoding, search, search_latents
from benchmarks.performance.speed.timing import Conditions

SMALL = Conditions(small=True)


def test_the_search_finds_faisss_rows_and_plays_its_episodes_once(tmp_path, monkeypatch):
    pytest.importorskip("faiss")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    rows = list(search.measure(SMALL))
    assert [row.target for row in rows] == [8, 8, 3]
    assert all("the same row for 20 of 20 queries" in row.agreement for row in rows)

    monkeypatch.delattr(search_latents, "scripted_episodes")
    (indexed,) = search_latents.encoded_parts(range(1), 40)
    (held_out,) = search_latents.encoded_parts(range(5, 6), 20)
    assert len(np.unique(np.vstack([indexed, held_out]), axis=0)) == 60


def test_encoding_moves_only_below_float32_and_an_emulated_row_has_no_target(monkeypatch):
    monkeypatch.setattr(encoding, "is_native", lambda precision, _: precision != "bfloat16")
    rows = {row.work.removeprefix("Encoding with "): row for row in encoding.measure(SMALL)}
    assert [row.target for row in rows.values()] == [2.5, None, 2.5, None, None, None]
    for name, row in rows.items():
        assert row.agreement.startswith("emulated") == ("bfloat16" in name)
        moves = [float(each) for each in re.findall(r"by (\S+)", row.agreement)]
        assert len(moves) == (3 if "nano" in name else 1)
        assert all(x < 1e-4 if "float32" in name else 1e-5 < x < 0.2 for x in moves), row


def test_doom_shows_the_bare_engines_frames():
    (row,) = doom.measure(SMALL)
    assert row.agreement == "the same frame at 2 of 2 checks"
