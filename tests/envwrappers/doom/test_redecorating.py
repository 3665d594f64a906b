"""A redecorated map in real Doom."""

import numpy as np
import pytest

from envwrappers.doom.configs import game_for, map_lumps, maps_in
from envwrappers.doom.practice import TRAINING_MAPS, practice_world
from envwrappers.doom.practice.contents import FLATS, TEXTURES, is_control, name_of
from envwrappers.doom.practice.redecorating import redecorated
from envwrappers.goals import Interaction
from envwrappers.rollout import Rollout


def names_in(lumps, key, kind):
    return np.array([name_of(x) for x in np.frombuffer(lumps[key], kind)["names"].ravel()])


@pytest.mark.parametrize("seed", range(4))
def test_it_keeps_its_shape_its_doors_and_its_sky_and_takes_the_donors_art(seed, tmp_path):
    rng = np.random.default_rng(seed)
    name, donor = rng.choice(TRAINING_MAPS, 2, replace=False).tolist()
    (tmp_path / "map.wad").write_bytes(redecorated(name, donor, rng))
    new = maps_in(tmp_path / "map.wad")["MAP01"]()
    old, donors = (map_lumps(game_for("freedoom2", each)) for each in (name, donor))
    assert {key for key in old if old[key] != new[key]} == {"SIDEDEFS", "SECTORS", "THINGS"}
    for key, kind in (("SIDEDEFS", TEXTURES), ("SECTORS", FLATS)):
        before, after, offered = (names_in(each, key, kind) for each in (old, new, donors))
        stays = np.isin(before, ["-", "F_SKY1"])
        assert np.array_equal(stays, np.isin(after, ["-", "F_SKY1"]))
        assert [*map(is_control, before)] == [*map(is_control, after)]
        assert np.isin(after[~stays], offered).mean() > 0.9


def test_the_teacher_wins_there_by_the_first_maps_geometry():
    wins = 0
    with practice_world("redecorated", 0) as env:
        for seed in range(5):
            rollout = Rollout(env, seed, {"viewpoint": "side"})
            while not rollout.done:
                rollout.step(rollout.info["teacher"][Interaction(rollout.obs["interaction"])])
            wins += rollout.success
    assert wins >= 4
