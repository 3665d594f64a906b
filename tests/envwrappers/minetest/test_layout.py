import math
from collections import Counter

import numpy as np
import pytest

from envwrappers import INTERACTION12
from envwrappers.camera import wrap_degrees
from envwrappers.minetest import MinetestEnv
from envwrappers.minetest.geometry import ray_lengths
from envwrappers.minetest.layout import generate_scene
from envwrappers.minetest.scene import bounds_of, mask_of, shapes_of
from envwrappers.minetest.tasks import TASKS


def test_the_tasks_are_the_benchmarks_without_hunting_and_tools():
    expected = tuple(name for name in INTERACTION12 if not name.startswith(("hunt", "tool")))
    assert MinetestEnv.interaction_tasks == expected


@pytest.mark.parametrize("name", MinetestEnv.interaction_tasks)
def test_scenes_are_fair(name):
    task = TASKS[name]
    scenes = [generate_scene(task, seed) for seed in range(4)]
    assert generate_scene(task, 0) == scenes[0]
    assert len({scene.start for scene in scenes}) == len(scenes)
    for scene in scenes:
        assert scene.target != scene.decoy
        assert len({site.landmark.node for site in scene.sites}) == 3
        assert len({tuple(box.node for box in site.parts) for site in scene.sites}) == 1
        cameras = scene.start, scene.side_camera
        agent, side = (math.degrees(math.atan2(pose.x, pose.z)) for pose in cameras)
        assert 30 <= abs(wrap_degrees(side - agent)) <= 135
        for site in scene.sites:
            assert all(
                mask_of(site.marked, scene.objects, x, (640, 360)).sum() > 20 for x in cameras
            )


@pytest.mark.parametrize("name", ["navigate_village", "navigate_ocean"])
def test_an_obstacle_crosses_the_straight_way_to_every_site(name):
    for seed in range(4):
        scene = generate_scene(TASKS[name], seed)
        barriers = shapes_of(box for box in scene.scenery if box.node == TASKS[name].barrier)
        feet = np.array(scene.start[:3]) + np.array([0, 0.01, 0])
        for site in scene.sites:
            way = (bounds_of(site.marked).mean(axis=0) - feet) * (1, 0, 1)
            assert ray_lengths(barriers, feet, way).min() < 1


def test_the_tree_stands_alone_and_the_start_faces_anywhere():
    scenes = [generate_scene(TASKS["harvest_log"], seed) for seed in range(12)]
    assert {len(scene.sites) for scene in scenes} == {1}
    seen = [mask_of(x.sites[0].marked, x.objects, x.start, (320, 180)).any() for x in scenes]
    assert 0 < sum(seen) < 8


def test_the_target_is_as_often_the_nearest_site_as_the_furthest():
    ranks = Counter()
    for seed in range(90):
        scene = generate_scene(TASKS["interact_chest"], seed)
        distances = [math.dist(site.marked[0].low, scene.start[:3]) for site in scene.sites]
        ranks[sorted(distances).index(distances[scene.target])] += 1
    assert all(18 <= ranks[rank] <= 42 for rank in range(3))
