import hashlib
import os
import shutil

import pytest

from envwrappers.runtime import identity
from envwrappers.runtime.identity import code_digest, file_digest, path_digest


@pytest.mark.parametrize("is_settled", [False, True])
def test_an_edit_in_the_middle_shows_though_size_and_date_stay(tmp_path, monkeypatch, is_settled):
    if is_settled:
        monkeypatch.setattr(identity, "_SETTLED_AFTER_NS", -(10**12))
    file = tmp_path / "long"
    for middle in (b"w", b"s"):
        content = bytes(2**21) + middle + bytes(2**21)
        changed_before = file.exists() and file.stat().st_ctime_ns
        file.write_bytes(content)
        os.utime(file, (0, 0))
        while is_settled and file.stat().st_ctime_ns == changed_before:
            os.utime(file, (0, 0))
        assert file_digest(file) == hashlib.sha256(content).hexdigest()


def test_a_folder_is_known_by_its_files_wherever_it_is(tmp_path):
    (tmp_path / "a" / "inner").mkdir(parents=True)
    (tmp_path / "a" / "inner" / "x").write_text("1")
    copy = shutil.copytree(tmp_path / "a", tmp_path / ".b")
    (copy / ".x.swp").touch()
    assert path_digest(copy) == path_digest(tmp_path / "a")
    (copy / "inner" / "x").rename(copy / "x")
    assert path_digest(copy) != path_digest(tmp_path / "a")


def test_code_is_known_by_its_source_and_data(tmp_path, monkeypatch):
    for name, data in (("same_a", "1"), ("same_b", "1"), ("other", "2")):
        (tmp_path / name / "__pycache__").mkdir(parents=True)
        (tmp_path / name / "__pycache__" / "x.pyc").write_text(name)
        (tmp_path / name / "__init__.py").touch()
        (tmp_path / name / "judge.lua").write_text(data)
    monkeypatch.syspath_prepend(tmp_path)
    assert code_digest("same_a") == code_digest("same_b") != code_digest("other")
    assert code_digest("envwrappers.runtime.files") != code_digest("envwrappers.runtime.identity")
