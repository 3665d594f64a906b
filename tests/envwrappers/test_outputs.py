import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from envwrappers.runtime.files import partial_of
from envwrappers.runtime.outputs import new_file, new_folder, owning, set_aside


def test_folders_asked_for_at_once_all_differ(tmp_path):
    with ThreadPoolExecutor(4) as threads:
        folders = list(threads.map(new_folder, [tmp_path / "runs" / "v1.5"] * 12))
    assert {x.name for x in folders} == {"v1.5", *(f"v1.5-{n}" for n in range(2, 13))}


def test_a_new_file_spares_finished_killed_and_side_files(tmp_path):
    taken = ["play.mp4", "play-2.mp4.partial", "play-3.trace.jsonl"]
    for name in taken:
        (tmp_path / name).write_text(name)
    wanted = tmp_path / "play.mp4"
    with new_file(wanted, [".trace.jsonl"]) as one, new_file(wanted, [".trace.jsonl"]) as other:
        assert (one.name, other.name) == ("play-4.mp4", "play-5.mp4")
    assert {x.name: x.read_text() for x in tmp_path.iterdir()} == {name: name for name in taken}


def test_writers_of_one_name_each_keep_their_file(tmp_path):
    def write(number):
        with new_file(tmp_path / "a.txt") as file:
            partial_of(file).write_text(str(number))
            partial_of(file).replace(file)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(write, range(60)))
    assert sorted(int(file.read_text()) for file in tmp_path.iterdir()) == list(range(60))


def test_a_folder_has_one_owner_who_may_ask_again(tmp_path):
    def own():
        with owning(tmp_path / "out" / ".." / "out"):
            pass

    with ThreadPoolExecutor(1) as other:
        with owning(tmp_path / "out"):
            own()
            with pytest.raises(ValueError, match="Another command is running in"):
                other.submit(own).result()
        other.submit(own).result()
    assert not list((tmp_path / "out").iterdir())


def test_owners_that_wait_lose_no_update(tmp_path):
    (count := tmp_path / "count").write_text("0")

    def add_one(_):
        with owning(tmp_path, wait=True):
            before = int(count.read_text())
            time.sleep(0.001)
            count.write_text(str(before + 1))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(add_one, range(30)))
    assert count.read_text() == "30"


def test_what_is_set_aside_is_all_kept(tmp_path):
    assert set_aside(tmp_path, ["report"]) is None
    for text in "abc":
        (tmp_path / "report").write_text(text)
        assert (set_aside(tmp_path, ["absent", "report"]) / "report").read_text() == text
    assert sorted(x.read_text() for x in tmp_path.rglob("report")) == ["a", "b", "c"]
