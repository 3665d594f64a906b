"""The judge's rules, on worked positions and events, with no game."""

import pytest

from envwrappers import Interaction
from envwrappers.minetest.episode import Episode
from envwrappers.minetest.judge import Judge, rules_for
from envwrappers.minetest.layout import generate_scene
from envwrappers.minetest.scene import CHEST, DOOR, bounds_of
from envwrappers.minetest.stamp import Stamp
from envwrappers.minetest.tasks import TASKS

APPROACH, MINE, USE = Interaction.APPROACH, Interaction.MINE, Interaction.USE


def episode_of(task):
    scene = generate_scene(TASKS[task], 0)
    return Episode(TASKS[task], scene, Stamp(frame=0, scene=1, slot=1, pose=scene.start))


def judge_of(episode, number, interaction):
    thing = episode.scene.things[number]
    return Judge(episode, thing, rules_for(episode, thing)[interaction])


def stand(episode, number, nodes_from_its_edge):
    x, _, z = bounds_of(episode.scene.things[number].parts)[1].tolist()
    pose = episode.stamp.pose._replace(x=x + 0.5 + nodes_from_its_edge, z=z)
    episode.update(episode.stamp._replace(pose=pose), [])


def happen(episode, event, what, node):
    report = {"event": event, "object": what, **dict(zip("xyz", node, strict=True))}
    return episode.update(episode.stamp, [report])


@pytest.mark.parametrize("task", TASKS)
def test_everything_can_be_approached_and_is_reached_at_its_distance(task):
    episode = episode_of(task)
    for number in episode.scene.things:
        nodes = 0.3 if task == "navigate_ocean" and number <= 3 else 1.0
        stand(episode, number, nodes + 0.01)
        judge = judge_of(episode, number, APPROACH)
        assert judge.verdict([]) is None
        stand(episode, number, nodes - 0.01)
        assert judge.verdict([]) == "success"


@pytest.mark.parametrize(
    ("task", "event", "what", "above"),
    [
        ("mine_emerald", "dug", "crossview:emerald_ore", 0),
        ("mine_coal", "dug", "default:stone_with_coal", 0),
        ("interact_chest", "opened", CHEST, 0),
        ("place_minecart", "placed", "carts:cart", 0),
        ("place_door", "placed", DOOR, 1),
    ],
)
def test_one_deed_wins_or_loses_by_the_goal(task, event, what, above):
    episode, own = episode_of(task), TASKS[task].interaction
    judges = [judge_of(episode, *goal) for goal in ((2, own), (1, own), (2, APPROACH))]
    x, y, z = episode.scene.things[2].marked[0].low
    events = happen(episode, event, what, (x, y + above, z))
    verdicts = [judge.verdict(events) for judge in judges]
    assert verdicts == ["success", "wrong_target", "wrong_interaction"]
    assert own not in rules_for(episode, episode.scene.things[2]), "It cannot be done twice."


def test_a_houses_door_is_on_the_way_to_its_chest_and_spoils_an_approach():
    episode = episode_of("interact_house")
    judges = [judge_of(episode, 1, interaction) for interaction in (USE, APPROACH)]
    door = next(box for box in episode.scene.things[1].marked if box.node == DOOR)
    events = happen(episode, "opened", "doors:door_wood", door.low)
    assert [judge.verdict(events) for judge in judges] == [None, "wrong_interaction"]


def test_only_walking_up_to_a_look_alike_loses():
    episode = episode_of("interact_chest")
    stand(episode, 2, 0.5)
    judge = judge_of(episode, 1, APPROACH)
    verdicts = []
    for nodes in (0.6, 1.2, 0.9):
        stand(episode, 2, nodes)
        verdicts.append(judge.verdict([]))
    assert verdicts == [None, None, "wrong_target"]


def test_a_bystanding_ore_can_be_mined_and_a_landmark_cannot():
    episode = episode_of("mine_emerald")
    allowed = [list(rules_for(episode, thing)) for thing in episode.scene.things.values()]
    assert allowed == [[MINE, APPROACH]] * 3 + [[APPROACH]] * 3 + [[MINE, APPROACH]] * 2
