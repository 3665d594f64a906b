"""Scenes and routes as geometry, with no engine."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from envwrappers import INTERACTION12
from envwrappers.camera import wrap_degrees
from envwrappers.doom.tasks.catalogue import TASKS
from envwrappers.doom.tasks.layout import generate_scene
from envwrappers.doom.tasks.routes import crossings, next_waypoint
from envwrappers.doom.tasks.scene import Rect

seeds = st.integers(0, 2**40)


def test_the_catalogue_is_the_twelve_tasks():
    assert tuple(TASKS) == INTERACTION12


@given(st.sampled_from(INTERACTION12), seeds)
def test_cameras_stand_where_their_viewpoint_says_and_everything_fits(name, seed):
    scene = generate_scene(TASKS[name], seed)

    def displacement(camera):
        angle = math.atan2(camera.y, camera.x) - math.atan2(scene.start.y, scene.start.x)
        return abs(wrap_degrees(math.degrees(angle)))

    assert 30 <= displacement(scene.cameras["side"]) <= 135
    assert 135 <= displacement(scene.cameras["opposite"]) <= 180
    assert len(scene.sites) >= 3 and scene.target != scene.decoy
    assert len({landmark.kind for landmark in scene.landmarks}) == len(scene.landmarks)
    room = TASKS[name].spacing.arena_half_width - 16
    for placed in (*scene.things, *scene.cameras.values()):
        assert max(abs(placed.x), abs(placed.y)) < room


@given(st.sampled_from(["navigate_village", "navigate_ocean"]), seeds)
def test_a_barrier_blocks_the_straight_way_to_every_site(name, seed):
    scene = generate_scene(TASKS[name], seed)
    for site in scene.sites:
        way = np.linspace(scene.start[:2], (site.x, site.y), 2000)
        assert any(barrier.contains(x, y) for barrier in scene.barriers for x, y in way)


@pytest.mark.parametrize("rank_by", ["bearing_to", "distance_to"])
def test_a_sites_place_does_not_tell_that_it_is_the_target(rank_by):
    ranks = []
    for seed in range(300):
        scene = generate_scene(TASKS["interact_chest"], seed)
        values = [getattr(scene.start, rank_by)(site.x, site.y) for site in scene.sites]
        ranks.append(sorted(values).index(values[scene.target]))
    assert chisquare(np.bincount(ranks)).pvalue > 0.01


def test_hand_worked_crossings():
    square = np.array([[0.0, 0.0, 10.0, 10.0]])
    starts = np.array([[-5, 5], [-5, 11], [-9, 5], [5, -5]], float)
    ends = np.array([[15, 5], [15, 11], [-1, 5], [5, 5]], float)
    assert crossings(starts, ends, square)[:, 0].tolist() == [True, False, False, True]


def test_a_route_takes_the_nearer_end_of_a_wall():
    wall = Rect(-200, 90, 50, 110)
    assert next_waypoint((0, 0), (0, 300), (wall,)) == (86, 54)
    assert next_waypoint((100, 0), (100, 300), (wall,)) == (100, 300)
