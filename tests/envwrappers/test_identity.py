import hashlib
import os
import shutil

import pytest

from envwrappers.demos import record_episodes
from envwrappers.registry import EnvFactory
from envwrappers.runtime import identity
from envwrappers.runtime.identity import code_digest, file_digest, path_digest
from tests.envwrappers.doom.rooms import text_room, write_wad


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


class Idle:
    def reset(self, seed=None):
        pass

    def act(self, obs):
        return {}


@pytest.mark.parametrize(
    "config", [None, "doom_scenario_path = room.wad", "game_args = -file room.wad"]
)
def test_an_edited_level_is_another_game_however_it_is_loaded(tmp_path, config):
    scenario = tmp_path / ("room.cfg" if config else "room.wad")
    scenario.write_text(config or "")
    options = {"scenario": str(scenario), "step_limit": 1, "resolution": (64, 36)}
    factory, identities, starts = EnvFactory.of("doom").with_options(options), [], []
    for x in (100, 300, 100):
        write_wad(tmp_path / "room.wad", text_room("MAP01", x))
        identities.append(factory.identity)
        (demo,) = record_episodes(factory, lambda _: Idle(), [0], tmp_path / "play")
        starts.append(next(demo.annotations()).info["pose"]["x"])
    assert identities[0] == identities[2] != identities[1]
    assert starts == [100, 300, 100] and len([*tmp_path.glob("play/*.mp4")]) == 2
