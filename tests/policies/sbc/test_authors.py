"""The preset against a description of fmalato/basalt_2022_submission, whose code is not run."""

import warnings
from dataclasses import replace

import numpy as np
import pytest

from envwrappers.actions import BUTTONS
from policies import SBCPolicy, SBCSettings
from policies.sbc import Thresholds
from tests.envwrappers.demos.harness import basalt_line
from tests.policies.sbc.harness import CornerEncoder, follow, frames_of, names, table_of, write_demo
from tests.policies.vpt import tiny

AUTHORS = SBCSettings.authors()


def authors_choices(latents, seen, warmup_steps):
    """The authors' step with their numbers, apart from the package's follower."""
    row = counter = copied = at_search = 0
    for step, latent in enumerate(seen):
        distances = np.abs(latents - latent).mean(1)
        far = distances[row] >= 2 * at_search and distances[row] >= 0.2
        counter = min(counter + 1, 8) if far else max(counter - 1, 0)
        diverged = copied >= 64 and (counter == 8 or distances[row] >= 0.45)
        if searched := step < warmup_steps or copied == 127 or diverged:
            row, at_search, counter, copied = distances.argmin(), distances.min(), 0, 0
        yield row, searched
        row, copied = row + 1, copied + 1


def test_the_searches_are_the_authors():
    rng, gaps = np.random.default_rng(0), set()
    for pace in (0.004, 0.01, 0.02, 0.06):
        latents, seen = rng.normal(0, pace, (2, 800, 4)).cumsum(1).astype(np.float16)
        latents = np.concatenate([latents, np.full((127, 4), 99)])  # No follow reaches the end.
        trace = follow(table_of(latents), seen, AUTHORS, AUTHORS.thresholds)
        expected = list(authors_choices(latents.astype(float), seen, warmup_steps=10))
        assert [(step.row, bool(step.trigger)) for step in trace] == expected
        gaps |= set(np.diff([number for number, step in enumerate(trace) if step.trigger]))
    assert gaps > {1, 64, 127}


@pytest.mark.parametrize(
    ("task", "warmup_steps", "offset"),
    [("find_cave", 10, -10), ("waterfall", 20, 0), ("pen", 20, -10), ("house", 20, -5)],
)
def test_each_task_has_its_settings(task, warmup_steps, offset):
    settings = SBCSettings.authors(task)
    assert (settings.warmup_steps, settings.pitch_offset_degrees) == (warmup_steps, offset)
    assert (settings.max_demos, settings.max_frames) == (100, 300_000)
    assert settings.thresholds == Thresholds(127, 64, 2.0, 0.2, 8, 0.45)


def agent(actions, **changes):
    """Its demonstration's frame i has the latent i."""
    table = table_of(np.arange(len(actions))[:, None].repeat(1024, 1), actions=actions)
    return SBCPolicy(table, CornerEncoder(), replace(AUTHORS, **changes))


def view(frame):
    return tiny.observation(np.full((128, 128, 3), frame, np.uint8))


def pressed(action):
    return {name for name in BUTTONS if action[name]}


def test_the_warm_up_passes_only_the_camera_sneak_and_hotbar():
    everything = dict.fromkeys(BUTTONS, 1) | {"inventory": 0, "camera": (0, 4)}
    policy = agent([everything] * 12)
    *warming, warm = (policy.act(view(0)) for _ in range(11))
    for action in warming:
        assert pressed(action) == {"sneak", *(f"hotbar.{slot}" for slot in range(1, 10))}
        assert action["camera"].tolist() == [0, 4]
    assert pressed(warm) == set(BUTTONS) - {"inventory", "ESC"}


def test_pitch_is_a_position_and_yaw_a_change_within_20_degrees_a_step():
    cameras = [(30, 0), (15, 50), (0, -3), (0, 0), (-2, 0), (99, 0), (0, 0), (0, 0), (0, 0)]
    policy = agent([{"camera": camera} for camera in cameras], warmup_steps=0)
    played = [policy.act(view(frame))["camera"].tolist() for frame in range(1, 9)]
    # From -10, the demonstrator looks at 35, 35, 35, 33, and then 90, the limit.
    assert played == [[20, 20], [20, -3], [5, 0], [-2, 0], [20, 0], [20, 0], [17, 0], [0, 0]]


def test_a_pitch_that_the_game_did_not_carry_out_is_asked_for_again():
    policy = agent([{"camera": (6, 0)}, {}], warmup_steps=0)
    policy.act(view(0))
    assert policy.act(view(1), prev_action={"camera": [2, 0]})["camera"].tolist() == [4, 0]


def test_the_inventory_key_is_pressed_to_match_the_demonstrators_gui():
    key = {"inventory": 1}
    actions = [key, key, {}, {"camera": (40, 50)}, key, {}, {}]
    for first, expected in ((0, [1, 0, 0, 0, 1, 0, 0]), (2, [1, 0, 1, 0, 0]), (5, [0, 0])):
        policy = agent(actions, warmup_steps=0)
        played = [policy.act(view(frame)) for frame in range(first, 7)]
        assert [action["inventory"] for action in played] == expected
        # The cursor's move has no limit, and is no change of pitch.
        moves = [action["camera"].tolist() for action in played if action["camera"].any()]
        assert moves == ([[40, 50]] if first < 4 else [])


def test_a_gui_that_no_key_opened_is_seen_and_shut():
    policy, chest = agent([{"use": 1}] * 4, warmup_steps=0), view(0)
    chest["pov"][30:100, 30:100] = 198
    played = [pressed(policy.act(obs)) for obs in (view(0), chest, view(0))]
    assert played == [{"use"}, {"inventory"}, {"use"}]


def test_escape_waits_2000_steps_unless_it_shuts_a_gui():
    policy, obs = agent([{"ESC": 1}], warmup_steps=0), view(0)
    assert [policy.act(obs)["ESC"] for _ in range(2001)] == [0] * 2000 + [1]
    policy = agent([{"inventory": 1}, {}, {"ESC": 1}, {"ESC": 1}], warmup_steps=0)
    played = [policy.act(view(frame)) for frame in range(4)]
    assert [action["ESC"] + action["inventory"] for action in played] == [1, 0, 1, 0]


def test_null_actions_are_left_out_and_frames_keep_their_numbers(tmp_path):
    moves = [{}, {"dx": 19.0}, {"dx": 6.0}, {"keys": ["w"]}, {"keys": ["escape"]}]
    lines = [basalt_line(tick, **move) for tick, move in enumerate(moves)]
    write_demo(tmp_path / "a", frames_of("a"), lines)
    policy = SBCPolicy.from_demos(tmp_path, CornerEncoder(), AUTHORS)
    assert [policy.origin(row)[1] for row in range(len(policy.latents))] == [1, 3]
    assert policy.act(tiny.observation(frames_of("a")[1]))["camera"].tolist() == [0, 2]  # Of 2.85.
    assert len(SBCPolicy.from_demos(tmp_path, CornerEncoder()).latents) == 5


@pytest.mark.parametrize("limit", [{"max_demos": 2}, {"max_frames": 6}, {"max_frames": 45}])
def test_the_index_stops_at_its_limits(demos, encoded, limit):
    policy = SBCPolicy.from_demos(demos, CornerEncoder(), replace(AUTHORS, **limit))
    assert names(policy) == encoded == ["a", "b"]


def test_the_distances_are_not_used_silently_with_another_encoder():
    with pytest.warns(UserWarning, match="belong to VPT 1x"):
        SBCPolicy(table_of([0]), CornerEncoder(size=1), AUTHORS)
    with warnings.catch_warnings(action="error"):
        agent([{}])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: SBCSettings.authors("cave"), "no settings for 'cave'"),
        (lambda: SBCSettings(max_demos=0), "max_demos"),
        (lambda: SBCSettings(warmup_steps=-1), "warmup_steps"),
        (lambda: SBCSettings(pitch_offset_degrees=np.nan), "pitch_offset_degrees"),
        (lambda: SBCSettings(camera_limit_degrees=0), "camera_limit_degrees"),
        (lambda: replace(AUTHORS.thresholds, hard_distance=np.inf), "hard_distance"),
        (lambda: replace(AUTHORS.thresholds, patience_steps=0), "patience_steps"),
    ],
)
def test_impossible_settings_are_named(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()
