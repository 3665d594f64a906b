"""The tracks, on peaks whose identity is known, and in each way that a policy is run."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch

from envwrappers.goals import Interaction
from policies import Rocket2Policy
from policies.rocket2.fusion import Glimpse
from policies.rocket2.network import ACTION_VECTOR_SIZE
from policies.rocket2.peaks import PEAK_SIZE, PEAKS, describe
from policies.rocket2.similarity import KEY_SIZES
from policies.rocket2.step import advance_together
from policies.rocket2.tracks import Tracks
from policies.rocket2.training.start import MASK_BACKBONE, grown, starting_network
from policies.training.trainer import seeded
from tests import hub

CHANNELS = PEAK_SIZE + sum(KEY_SIZES)


def shaken(module):
    """Layers that begin at zero would hide a mistake."""
    for parameter in module.parameters():
        if not parameter.any():
            parameter.data.normal_(0, 0.05)
    return module


def twins(rows, steps):
    """Six things drift and swap places in the list. Only the first frame tells the target."""
    places = torch.rand(rows, 1, PEAKS, 2) + 0.01 * torch.randn(rows, steps, PEAKS, 2).cumsum(1)
    keys = torch.randn(rows, 1, PEAKS, sum(KEY_SIZES)).expand(-1, steps, -1, -1)
    keys = keys + 0.1 * torch.randn(keys.shape)
    logp = torch.full((rows, steps, PEAKS, 1), -2.0)
    logp[:, 0, 0] = 0
    features = torch.zeros(rows, steps, PEAKS, PEAK_SIZE - 7)
    peaks = torch.cat([places, places - 0.03, places + 0.03, logp, features, keys], dim=-1)
    order = torch.rand(rows, steps, PEAKS).argsort(-1)
    return peaks.take_along_dim(order[..., None], dim=2), order == 0


def follow(tracks, peaks, actions=None, restarts=None, carried=None):
    rows, steps = peaks.shape[:2]
    actions = torch.zeros(rows, steps, ACTION_VECTOR_SIZE) if actions is None else actions
    restarts = torch.zeros(rows, steps, dtype=torch.bool) if restarts is None else restarts
    carried = torch.zeros(rows, tracks.carried_size) if carried is None else carried
    followed, carried = tracks(peaks, actions, restarts, carried)
    return followed.beliefs, carried


def test_it_learns_to_keep_to_the_twin_that_only_the_first_frame_told_through_a_gap():
    with seeded(0):
        tracks = Tracks(3, ACTION_VECTOR_SIZE)
        optimiser = torch.optim.Adam(tracks.parameters(), 0.02)
        for _ in range(40):
            peaks, is_target = twins(16, 4)
            optimiser.zero_grad()
            follow(tracks, peaks)[0][is_target].log().mean().neg().backward()
            optimiser.step()
        peaks, is_target = twins(64, 12)
        peaks[:, 5] = twins(64, 2)[0][:, 1]  # A flash, in which other things stand out.
    beliefs = follow(tracks, peaks)[0]
    assert is_target.gather(-1, beliefs.argmax(-1, keepdim=True))[:, -1].float().mean() > 0.9
    # The control: a frame by itself is a guess among six.
    alone = follow(tracks, peaks[:, -1:])[0]
    assert is_target[:, -1:].gather(-1, alone.argmax(-1, keepdim=True)).float().mean() < 0.4


@pytest.mark.parametrize("lags", [1, 3])
@torch.no_grad()
def test_any_cut_into_calls_gives_the_same_beliefs_and_a_restart_forgets(lags):
    with seeded(lags):
        tracks, (peaks, _) = shaken(Tracks(lags, ACTION_VECTOR_SIZE)), twins(2, 9)
        actions = torch.randn(2, 9, ACTION_VECTOR_SIZE)
    whole, carried, parts = follow(tracks, peaks, actions)[0], None, []
    for cut in np.split(np.arange(9), [1, 2, 6]):
        beliefs, carried = follow(tracks, peaks[:, cut], actions[:, cut], carried=carried)
        parts.append(beliefs)
    torch.testing.assert_close(torch.cat(parts, 1), whole)
    assert whole.min() >= 0 and whole.sum(-1).max() <= 1
    restarted = follow(tracks, peaks, actions, (torch.arange(9) == 4).expand(2, -1))[0]
    torch.testing.assert_close(restarted[:, 4:], follow(tracks, peaks[:, 4:], actions[:, 4:])[0])
    assert not torch.allclose(restarted[:, 4:], whole[:, 4:], atol=1e-4)


@torch.no_grad()
def test_an_earlier_peak_is_moved_by_the_actions_since_and_by_no_other():
    with seeded(0):
        tracks, (peaks, _) = shaken(Tracks(3, ACTION_VECTOR_SIZE)), twins(1, 4)

    def chances(turned_before):
        actions = torch.zeros(1, 4, ACTION_VECTOR_SIZE)
        actions[0, turned_before, -1] = 10
        return tracks._matches(peaks, describe(peaks), actions)[1][0, 0].reshape(3, PEAKS)

    # The new step is the last, and lag 0 is the one before it.
    moved = [(chances(step) != chances([])).any(-1).tolist() for step in range(4)]
    assert moved == [[0, 0, 0], [0, 0, 1], [0, 1, 1], [1, 1, 1]]


@pytest.fixture(scope="module")
def plain():
    hub.require(MASK_BACKBONE)
    return starting_network(None, "small", 0).eval()


@pytest.fixture(scope="module")
def following(plain):
    with seeded(0):
        return shaken(grown(plain, 0, None, 0, track_steps=2)).eval()


def observations(count, seed=0):
    rng = np.random.default_rng(seed)
    goal_view, frame = rng.integers(256, size=(2, 192, 320, 3), dtype=np.uint8)
    mask = np.zeros((192, 320), np.uint8)
    mask[90:110, 40:70] = 1
    goal = {"goal_view": goal_view, "goal_mask": mask, "interaction": Interaction.HUNT}
    return [goal | {"pov": np.roll(frame, 4 * step, axis=1)} for step in range(count)]


def cameras(network, seen, **options):
    policy = Rocket2Policy(copy.deepcopy(network), **options)
    return np.array([policy.infer(obs).camera_logp for obs in seen])


def test_added_tracks_change_nothing(plain):
    larger = grown(plain, 0, None, 0, track_steps=2)
    seen = observations(3)
    np.testing.assert_allclose(cameras(larger, seen), cameras(plain, seen), atol=1e-4)
    with pytest.raises(ValueError, match="has tracks already"):
        grown(larger, 0, None, 0, track_steps=2)
    with pytest.raises(ValueError, match="needs a patch_width"):
        replace(plain.settings.vision, patch_width=None, track_steps=2)


@torch.no_grad()
def test_a_new_goal_ends_the_tracks_in_play_as_it_does_in_training(following):
    vision, seen = following.vision, observations(3) + observations(3, seed=1)
    policy, codes = Rocket2Policy(copy.deepcopy(following)), []
    for obs in seen:
        patches = vision.encode_views(torch.from_numpy(np.stack([obs["goal_view"], obs["pov"]])))
        mask = torch.from_numpy(vision.resize_mask(obs["goal_mask"]))[None]
        codes.append(vision.glimpse(patches[None, 1:], vision.encode_goals(patches[:1], mask)).code)

    def trained(new_goals):
        inputs = torch.tensor([Interaction.HUNT]), torch.zeros(1, 6, ACTION_VECTOR_SIZE)
        prediction, _ = following.recall(Glimpse(torch.cat(codes, 1)), *inputs, new_goals=new_goals)
        return following.action_head(prediction.latent)[1][0].numpy()

    played = [policy.infer(obs).camera_logp for obs in seen]
    np.testing.assert_allclose(played, trained((torch.arange(6) == 3)[None]), atol=1e-4)
    assert np.abs(played - trained(None))[3:].max() > 1e-3


def test_a_row_that_is_reset_begins_its_tracks_anew_and_leaves_the_others(following):
    policy, seen = Rocket2Policy(copy.deepcopy(following)), observations(4)
    for step, obs in enumerate(seen):
        if step == 2:
            policy.reset_rows([False, True])
        rows = policy._infer_rows([obs, obs], None)
    np.testing.assert_allclose(rows[0].camera_logp, cameras(following, seen)[-1], atol=1e-4)
    np.testing.assert_allclose(rows[1].camera_logp, cameras(following, seen[2:])[-1], atol=1e-4)


def test_players_who_share_a_batch_keep_their_own_tracks(following):
    first = Rocket2Policy(copy.deepcopy(following), guidance=1.0)
    players, seen = [first, copy.copy(first)], [observations(3), observations(3, seed=1)]
    for both in zip(*seen, strict=True):
        steps = [x.begin_step([obs], [{}]) for x, obs in zip(players, both, strict=True)]
        outputs = advance_together(steps)
    for own, (_, camera, *_) in zip(seen, outputs, strict=True):
        alone = cameras(following, own, guidance=1.0)[-1]
        np.testing.assert_allclose(camera[0], alone, atol=1e-4)
