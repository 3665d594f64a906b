"""What the page offers: its first policy, Doom levels, and how tasks are won."""

import io
import zipfile
from pathlib import Path

import pytest
import vizdoom

from benchmarks.core.settings import parse_options
from crossview.commands.ui import FirstPlayer
from crossview.playing import Game, Player
from crossview.ui import levels
from crossview.ui.aims import aim_of
from crossview.ui.choices import Choices
from crossview.ui.folders import Folders
from crossview.ui.levels import Levels
from envwrappers.doom import DoomEnv
from policies import checkpoints

BASIC, MY_WAY_HOME = (
    Path(vizdoom.scenarios_path, f"{name}.wad").read_bytes() for name in ("basic", "my_way_home")
)


def zipped(**files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, file in files.items():
            archive.writestr(f"maps/{name}.wad", file)
    return content.getvalue()


def test_the_page_starts_with_small_if_it_is_shipped_and_loads(monkeypatch):
    def fail(_):
        raise checkpoints.CheckpointError("a/vit", "the hub is out of reach.")

    monkeypatch.setattr(Player, "load", fail)
    monkeypatch.setattr(checkpoints, "shipped_names", lambda: ["nano"])
    assert FirstPlayer().choose() == (Player("nano"), None)
    monkeypatch.setattr(checkpoints, "shipped_names", lambda: ["nano", "small"])
    player, notice = FirstPlayer().choose()
    assert player == Player("nano") and "starts with nano" in notice and "out of reach" in notice
    assert FirstPlayer("small").choose() == (Player("small"), None)  # Its error will be told.
    monkeypatch.setattr(Player, "load", lambda _: None)
    assert FirstPlayer().choose() == (Player("small"), None)


def test_a_dropped_level_stays_in_its_folder_and_replaces_no_other(tmp_path):
    shelf = Levels(Folders(tmp_path))
    contents = [BASIC, MY_WAY_HOME, BASIC]
    names = [shelf.add("../My castle.WAD", content) for content in contents]
    assert names == ["My_castle.wad", "My_castle-2.wad", "My_castle.wad"]
    assert [Path(shelf.scenario(name)).read_bytes() for name in names] == contents
    assert sorted(file.name for file in tmp_path.rglob("*")) == [*sorted(set(names)), "levels"]
    assert shelf.maps(shelf.add("two.pk3", zipped(map07=BASIC, map08=BASIC))) == ["MAP07", "MAP08"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.cfg", b"doom_scenario_path = basic.wad", "not a WAD or a PK3"),
        ("a.wad", b"doom_scenario_path = basic.wad", "not a WAD or a PK3"),
        ("a.cfg", BASIC, "not a WAD or a PK3"),
        ("a.wad", b"", "not a WAD or a PK3"),
        ("a.wad", BASIC[:100], "a.wad"),
        ("a.pk3", zipped(map01=BASIC)[:100], "damaged"),
        ("a.pk3", zipped(map01=bytes(10**5 + 1)), "unpacks to over"),
    ],
    ids=range(7),
)
def test_only_a_whole_wad_or_pk3_is_taken(tmp_path, monkeypatch, name, content, cause):
    monkeypatch.setattr(levels, "MAX_UNPACKED_BYTES", 10**5)
    with pytest.raises(ValueError, match=cause):
        Levels(Folders(tmp_path)).add(name, content)
    assert not list(tmp_path.glob("levels/*"))


def test_the_commands_level_comes_first_and_keeps_its_options_to_itself(tmp_path):
    options = ("scenario=health_gathering", "target=Medikit", "viewpoint=first")
    choices = Choices(Game(task="approach", env_options=options), Player(), Folders(tmp_path))
    first = choices.first_setup
    assert parse_options(choices.game(first, None).env_options) == parse_options(options)
    other = choices.changed(first, {"scenario": "freedoom1", "map": "E1M2"})
    assert other.task == "approach" and "E4M1" in choices.menus(other)["map"]
    expected = {"scenario": "freedoom1", "map": "E1M2", "viewpoint": "first"}
    assert parse_options(choices.game(other, None).env_options) == expected
    generated = choices.changed(other, {"scenario": ""})
    assert (generated.task, generated.map) == ("hunt_fence", "")
    with pytest.raises(ValueError, match="There is no level"):
        choices.game(choices.changed(first, {"scenario": str(tmp_path / "a.cfg")}), None)


def test_each_of_dooms_tasks_has_an_aim_of_its_own():
    aims = [aim_of("doom", task, "use", True) for task in (*DoomEnv.interaction_tasks, "any")]
    aims += [aim_of("doom", task, None, True) for task in (*DoomEnv.other_tasks, "unknown")]
    assert len(set(aims)) == len(aims)
    assert aim_of("minerl", "MineRLBasaltFindCave-v0", "none", False).endswith(
        "inside it. Nothing judges success here."
    )
