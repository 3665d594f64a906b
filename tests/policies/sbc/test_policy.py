"""From a folder to actions, with a tiny VPT whose latents depend on the frames before."""

import numpy as np
import pytest

from envwrappers.actions import make_action_space
from envwrappers.demos import find_demos, read_actions
from policies import SBCPolicy, SBCSettings
from tests.policies.sbc.harness import NEVER, frames_of, in_order, names, play, write_demo
from tests.policies.vpt import tiny


@pytest.fixture
def policy(demos, encoder):
    return SBCPolicy.from_demos(demos, encoder)


def test_each_demonstration_is_encoded_from_a_fresh_memory(policy, encoder):
    expected = np.concatenate([encoder.encode(frames_of(name)) for name in "abc"])
    np.testing.assert_allclose(policy.latents, expected, 1e-3, 1e-4)


def test_a_demonstrations_own_frames_bring_its_actions_and_the_trace_says_so(policy, demos):
    actions = [policy.act(tiny.observation(frame)) for frame in frames_of("b")]
    for step, action, shown in zip(
        policy.trace, actions, read_actions(demos / "b.jsonl"), strict=True
    ):
        assert make_action_space().contains(action)
        np.testing.assert_equal(action, shown)
        assert policy.origin(step.row) == (find_demos(demos)[1], step.frame)
        assert step.distance < 1e-3
    assert [(step.demo, step.frame) for step in policy.trace] == in_order("b")
    assert policy.trace[0].trigger == "start"
    with pytest.raises(IndexError, match="no row 52"):
        policy.origin(52)


def test_a_reset_starts_a_new_trace_and_leaves_the_old_one_whole(policy):
    assert policy.trace == []
    play(policy, frames_of("a"))
    kept = policy.trace
    assert play(policy, frames_of("c")) == in_order("c") and len(kept) == 5


def test_changing_an_action_does_not_change_the_index(policy):
    obs = tiny.observation(frames_of("a")[0])
    policy.act(obs)["camera"][:] = 99
    policy.reset()
    assert policy.act(obs)["camera"].tolist() == [0, 3]


def test_the_rows_of_a_batch_play_as_they_would_alone(policy):
    first, second = frames_of("unseen", 9), np.concatenate([frames_of("c")[:4], frames_of("a")])
    alone = [play(policy, first), play(policy, second[4:])]
    policy.reset()
    for step, frames in enumerate(np.stack([first, second], axis=1)):
        policy.reset_rows([False, step == 4])
        actions = policy.act_batch(tiny.observation(frames) | {"interaction": np.zeros(2, int)})
        yaws = [3 * (trace[-1].frame + 1) for trace in policy.traces]
        assert actions["camera"][:, 1].tolist() == yaws
    assert [[(step.demo, step.frame) for step in trace] for trace in policy.traces] == alone
    assert policy.traces[1][0].distance < 1e-3  # The encoder forgot the episode before.
    with pytest.raises(ValueError, match="Call reset"):
        policy.act(tiny.observation(first[0]))
    with pytest.raises(ValueError, match="2 booleans"):
        policy.reset_rows([1])


def test_adding_and_removing_encode_only_what_is_new(demos, encoder, encoded):
    policy = SBCPolicy.from_demos(demos, encoder, limit=2)
    policy.add_demos(demos)
    assert play(policy, frames_of("c")) == in_order("c")
    policy.remove_demos(["a", policy.demos[2]])
    assert {demo for demo, _ in play(policy, frames_of("c"))} == {"b"}
    policy.add_demos(demos)
    policy.add_demos(demos)
    assert names(policy) == ["b", "a", "c"] and encoded == ["a", "b", "c"]
    assert all(play(policy, frames_of(name)) == in_order(name) for name in "abc")


def test_thresholds_follow_the_demonstrations_unless_they_were_given(policy, demos, encoder):
    fixed, before = SBCPolicy.from_demos(demos, encoder, SBCSettings(NEVER)), policy.thresholds
    for each in (policy, fixed):
        each.remove_demos("c")
    assert before != policy.thresholds == SBCPolicy.from_demos(demos, encoder, limit=2).thresholds
    assert fixed.thresholds == NEVER


def test_a_demonstration_can_be_removed_while_it_is_followed(policy):
    play(policy, frames_of("c")[:3])
    policy.remove_demos("c")
    policy.act(tiny.observation(frames_of("c")[3]))
    assert policy.trace[3].trigger == "start" and policy.trace[3].demo != "c"


def test_a_changed_recording_replaces_itself_and_a_namesake_stands_beside_it(policy, tmp_path):
    write_demo(tmp_path / "demos/a", frames_of("changed", 3))
    write_demo(tmp_path / "more/a", frames_of("namesake", 4))
    policy.add_demos(tmp_path / "demos")
    policy.add_demos(tmp_path / "more")
    *first, namesake = names(policy)
    assert first == ["b", "c", "a"] and namesake.startswith("a@")
    assert play(policy, frames_of("changed", 3)) == in_order("a", 3)
    assert play(policy, frames_of("namesake", 4)) == in_order(namesake, 4)
    policy.remove_demos(find_demos(tmp_path / "more"))
    assert names(policy) == first


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda policy: policy.remove_demos(["a", "z"]), "called 'z'"),
        (lambda policy: policy.remove_demos(policy.demos), "no demonstration to copy"),
        (lambda policy: policy.add_demos("absent"), "does not exist"),
        (lambda policy: policy.add_demos("absent", limit=0), "limit must be 1 or more"),
    ],
)
def test_a_refused_change_changes_nothing(policy, change, cause):
    with pytest.raises(ValueError, match=cause):
        change(policy)
    assert play(policy, frames_of("a")) == in_order("a")
