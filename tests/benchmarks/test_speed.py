import json

from benchmarks import speed
from benchmarks.performance.speed import timing


def test_the_command_names_its_hardware_and_keeps_each_row(tmp_path, capsys):
    speed.main(["--small", "--work", "doom", "--out", str(tmp_path)])
    results = json.loads((tmp_path / "speed.json").read_text())
    (row,) = results["rows"]
    assert row["speed_up"] == row["baseline_ms"] / row["fast_ms"] and row["target"] == 0.9
    assert results["hardware"].endswith("with 1 thread")
    assert results["hardware"] in capsys.readouterr().out


def test_contenders_take_turns_and_the_first_round_is_not_counted(monkeypatch):
    clock_s, order = [0.0], []
    monkeypatch.setattr(timing.time, "perf_counter", lambda: clock_s[0])

    def taking(name, seconds):
        def contender(number):
            order.append(name)
            clock_s[0] += seconds[number]

        return contender

    contenders = {"a": taking("a", [99, 1, 8, 2]), "b": taking("b", [0, 5, 4, 6])}
    assert timing.median_ms("", contenders, rounds=3) == {"a": 2000, "b": 5000}
    assert "".join(order) == "abababab"
