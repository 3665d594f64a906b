from concurrent.futures import ThreadPoolExecutor

import pytest

from envwrappers.runtime.files import write_atomically
from tests.forks import killed_before_each_move


def test_writers_of_one_file_never_mix_their_contents(tmp_path):
    file = tmp_path / "shared"

    def write_and_read(number):
        write_atomically(file, bytes([number]) * (100_000 + number))
        content = file.read_bytes()
        return content == content[:1] * (100_000 + content[0])

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(write_and_read, range(40)))
    assert list(tmp_path.iterdir()) == [file]


def test_a_kill_or_a_full_disk_leaves_the_old_file_and_the_next_write_tidies_up(disk):
    file = disk.folder / "results"
    write_atomically(file, b"old")
    with disk.with_room_for(4096), pytest.raises(OSError, match=r"No space left.*results"):
        write_atomically(file, bytes(10_000))
    assert list(disk.folder.iterdir()) == [file]
    contents = [b"a long one that is killed", b"new"]
    for _ in killed_before_each_move(lambda n: lambda: write_atomically(file, contents[n])):
        assert file.read_bytes() == b"old"
    assert file.read_bytes() == b"new" and list(disk.folder.iterdir()) == [file]
