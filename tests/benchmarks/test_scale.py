import contextlib
import json
import sys

import pytest

from benchmarks.performance.scale import run as scale
from benchmarks.performance.scale.run import measure_usage
from benchmarks.scale import main

HOLD_300_MB = "import time; held = b'x' * 300_000_000; time.sleep(1)"


def test_memory_counts_children_and_not_mapped_files(tmp_path):
    (tmp_path / "mapped").write_bytes(b"x" * 200_000_000)
    script = f"""
import mmap, subprocess, sys
with open("mapped", "rb") as file:
    mapped = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
assert mapped.find(b"y") == -1
subprocess.run([sys.executable, "-c", {HOLD_300_MB!r}])
"""
    assert 300 < measure_usage([sys.executable, "-c", script], tmp_path / "job.log").peak_mb < 350


def test_a_failed_job_is_named_with_its_last_words(tmp_path):
    with pytest.raises(ChildProcessError, match="job exited with 1:\nno such task"):
        measure_usage([sys.executable, "-c", "exit('no such task')"], tmp_path / "job.log")


def test_a_job_that_ends_short_is_not_reported(tmp_path, monkeypatch):
    series = scale._Series("steps", 5, 5, {"play": "platform"}, proofs={"play": "{size} steps"})
    monkeypatch.setitem(scale._SERIES, "episode", series)
    with pytest.raises(SystemExit, match="play ended short of 5 steps"):
        main(["--dimension", "episode", "--out", str(tmp_path)])
    assert not list(tmp_path.iterdir())


def test_a_small_run_measures_both_sizes_and_leaves_only_its_results(tmp_path, capsys):
    main(["--small", "--dimension", "report", "--out", str(tmp_path)])
    (file,) = tmp_path.iterdir()
    (measured,) = json.loads(file.read_text())["measurements"]
    assert (measured["job"], measured["usual_size"]) == ("report", 48)
    assert min(measured[size]["peak_mb"] for size in ("usual", "tenfold")) > 20
    assert "480 episodes: report" in capsys.readouterr().err


@pytest.mark.parametrize("dimension", ["recordings", "index", "episode"])
def test_the_jobs_run_as_written(dimension, tmp_path, monkeypatch):
    """In this process, which has torch loaded already."""
    from benchmarks.performance.scale import made_up
    from crossview import cli

    def run_here(command, log):
        job = {"crossview": cli.main, made_up.__name__: made_up.main}[command[2]]
        with contextlib.chdir(log.parent), log.open("w") as out, contextlib.redirect_stdout(out):
            job(command[3:])
        return log.stem

    monkeypatch.setattr(scale, "measure_usage", run_here)
    series = scale._SERIES[dimension]
    assert list(scale._run(series, series.small_size, tmp_path).values()) == list(series.jobs)
