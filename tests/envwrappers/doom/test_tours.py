"""Tours, in the real engine."""

import numpy as np
import pytest
import vizdoom as vzd

from envwrappers.doom.env import DoomEnv
from envwrappers.doom.levels.level import MapLevel
from envwrappers.doom.practice import practice_world
from envwrappers.goals import Interaction

GRID = (80, 45)


def cells(image):
    """Return what a 640x360 image holds at the middle of each cell."""
    return image[4::8, 4::8]


def test_a_pixels_depth_is_what_the_engines_own_buffer_has(monkeypatch):
    configure = MapLevel.configure

    def with_depth(level, game: vzd.DoomGame, folder):
        configure(level, game, folder)
        game.set_depth_buffer_enabled(True)

    monkeypatch.setattr(MapLevel, "configure", with_depth)
    rows, columns = np.mgrid[4:360:8, 4:640:8].reshape(2, -1)
    with DoomEnv("any", scenario="freedoom2", map="MAP02") as env:
        for seed in range(3):
            env.reset(seed=seed)
            ours = env.level.view.points(columns, rows)[:, 3]
            # The buffer counts in steps of about 7.2 units, and is no use for scaled art.
            engines = 7.2 * env.state.depth_buffer[rows, columns] + 12
            known = np.isfinite(ours)
            assert known.mean() > 0.5
            assert np.mean(np.abs(ours - engines)[known] < 12 + 0.05 * ours[known]) > 0.9


@pytest.mark.parametrize("kind", ["maps", "rooms", "interact_chest", "varied", "invented"])
def test_the_target_is_at_one_place_in_every_picture_of_a_tour(kind):
    with practice_world(kind, 4) as env:
        tours = [x for seed in (1, 2) for x in env.tours(seed, GRID)]
        _, info = env.reset(seed=1, options={"viewpoint": "side"})
    assert info["goal_views"], "An episode can follow."
    spreads = []
    for _, views, frames in tours:
        assert all(x.teacher for x in frames) and not any(x.teacher for x in views)
        shown = [x.points[cells(x.instances) == 1] for x in (*views, *frames)]
        places = [np.nanmedian(x[:, :2], axis=0) for x in shown if np.isfinite(x).any()]
        if len(places) > 2:
            spreads.append(np.ptp(places, axis=0).max())
    assert len(spreads) >= 2 and np.median(spreads) < 24


def test_the_sky_and_the_held_item_are_nowhere_and_the_grass_is_at_the_floors_height():
    with practice_world("interact_chest", 0) as env:
        ((_, _, (first, *_)),) = env.tours(0, GRID)
    red, green, blue = np.moveaxis(cells(first.picture).astype(int), -1, 0)
    is_sky, is_grass = (blue > 230) & (green > 170), (green > red + 40) & (green > blue + 60)
    is_sky[20:] = is_grass[:30] = False
    assert is_sky.sum() > 500 and np.isnan(first.points[is_sky]).mean() > 0.95
    assert is_grass.sum() > 500 and np.nanmedian(np.abs(first.points[is_grass, 2])) < 1e-6


def test_the_teacher_turns_towards_the_target_that_a_frame_shows():
    with practice_world("maps", 1) as env:
        frames = [frame for tour in env.tours(0, GRID) for frame in tour.frames]
    turns = [
        (np.nonzero(x.instances == 1)[1].mean() - 320, x.teacher[Interaction.APPROACH]["camera"][1])
        for x in frames
        if (x.instances == 1).any()
    ]
    aside = [offset * yaw > 0 for offset, yaw in turns if 40 < abs(offset) < 250]
    assert len(aside) > 5 and np.mean(aside) > 0.85
