import os
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

import pytest

from benchmarks.performance.soak import leaks, saboteur
from benchmarks.performance.soak.run import Settings, soak


def test_a_short_soak_survives_every_kind_of_fault(tmp_path, monkeypatch):
    # The stop of a worker comes first, so that its wait overlaps the other faults.
    monkeypatch.setattr(saboteur, "_FAULTS", dict(reversed(saboteur._FAULTS.items())))
    monkeypatch.setattr(saboteur.Saboteur, "_gap", lambda self: 1 if self._untried else 10**6)
    monkeypatch.setattr(leaks, "_SHARED_MEMORY", tmp_path)  # Other tests' engines use the real one.
    settings = Settings(episodes=60, task=("place_door",), step_limit=4, sample=3, patience_s=10)
    counts = soak(settings, tmp_path)
    assert counts["episodes"] == 60 and list(counts["faults"].values()) == [1, 1, 1, 1]
    assert counts["workers replaced"] >= 1
    assert not {name: x for name, x in counts["problems"].items() if x and "growth" not in name}

    played = (tmp_path / "episodes.jsonl").read_bytes()
    again = soak(settings, tmp_path)
    assert (again["sittings"], again["faults"]) == (2, counts["faults"])
    assert (tmp_path / "episodes.jsonl").read_bytes() == played
    with pytest.raises(ValueError, match="other settings"):
        soak(Settings(), tmp_path)


def test_each_kind_of_leak_is_found(tmp_path, monkeypatch):
    monkeypatch.setattr(leaks, "_SECONDS_TO_CLEAN_UP", 0)
    monkeypatch.setattr(leaks, "_SHARED_MEMORY", tmp_path)
    (tmp_path / "ViZDoomSMearlier").touch()
    with leaks.watching_for_leaks() as found:
        (tmp_path / "ViZDoomSMforgotten").touch()
        descriptor, name = tempfile.mkstemp()
        stray = subprocess.Popen(["sleep", "60"])
    os.close(descriptor)
    stray.kill()
    stray.wait()
    assert found == {
        "processes left": [f"sleep {stray.pid}"],
        "shared-memory files left": ["ViZDoomSMforgotten"],
        "temporary folders left": [Path(name).name],
        "descriptors left": ["open"],
    }


def test_memory_that_keeps_growing_is_found():
    gauge = leaks.Gauge()
    for megabytes in (300, 300, 340, 400):
        with mock.patch(
            "psutil.Process.memory_info", return_value=mock.Mock(rss=megabytes * 10**6)
        ):
            gauge.read()
    assert gauge.growth_past_allowance()["growth in main MB"] == 100
