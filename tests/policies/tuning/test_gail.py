import shutil
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch

import policies
from envwrappers.actions import complete_action
from envwrappers.codec import encode_action
from policies import GAILPolicy, GAILSettings, train_gail
from policies.gail.envs import LatentEnvs
from policies.gail.repertoire import Repertoire
from policies.gail.trainer import Batch, GAILTrainer
from policies.vpt.loading import load_network
from tests.policies.tuning.harness import interrupt_second_round
from tests.policies.tuning.lamps import LAMPS, Lamps, play

# Turn, jump and forward; turning left and right.
REPERTOIRE = Repertoire(np.array([1, 2, 288]), np.array([55, 65]))


@pytest.fixture
def short(base):
    sizes = {"envs": 2, "rollout_steps": 8, "rollouts_per_round": 2, "batch_size": 8}
    return GAILSettings(
        base, limit=3, steps=96, discriminator_updates=2, cloning_updates=3, **sizes
    )


def weights_after(demos, make_env, out, settings):
    return GAILPolicy.load(train_gail(demos, make_env, out, settings)).checkpoint_sha256


def new_trainer(settings):
    network = load_network(settings.base).requires_grad_(False)
    envs = LatentEnvs([Lamps() for _ in range(settings.envs)], network, REPERTOIRE)
    envs.seed(0)
    return GAILTrainer(envs, network, REPERTOIRE, [], settings)


def test_it_learns_to_finish_where_it_could_stall_or_die(demos, base, tmp_path):
    own_base, envs = shutil.copytree(base, tmp_path / "base"), [Lamps() for _ in range(16)]
    settings = GAILSettings(
        own_base, steps=6144, envs=16, rollout_steps=16, episode_steps=30, learning_rate=0.03
    )
    settings = replace(settings, cloning_updates=0)  # Cloning alone would win this game.
    checkpoint = train_gail(demos, iter(envs).__next__, tmp_path / "run", settings)
    shutil.rmtree(own_base)
    policy = policies.load(checkpoint)
    outcomes, steps = play(policy)
    assert type(policy) is GAILPolicy and outcomes.count("success") >= 14 and steps < 9
    seeds = [seed for env in envs for seed in env.seeds]
    assert len(set(seeds)) > 500 and max(seeds) < 1_000_000
    before, after = load_network(base).state_dict(), policy.network.state_dict()
    assert all(torch.equal(before[x], after[x]) != x.startswith("head.") for x in before)


def test_the_cloned_head_wins_before_play_has_taught_it_anything(demos, short, tmp_path):
    def wins(cloning_updates):
        settings = replace(short, limit=None, steps=1, cloning_updates=cloning_updates)
        checkpoint = train_gail(demos, Lamps, tmp_path / str(cloning_updates), settings)
        return play(policies.load(checkpoint))[0].count("success")

    assert wins(0) <= 10 and wins(500) >= 18


@pytest.mark.parametrize("seed", range(5))
def test_a_demonstrated_action_has_a_choice_that_plays_it(seed):
    rng = np.random.default_rng(seed)
    turns = rng.choice([0.0, 0.0, -10.0, 3.0], (12, 2)) * (seed > 0)  # One never moves the camera.
    actions = [complete_action({rng.choice(["jump", "use"]): 1, "camera": x}) for x in turns]
    repertoire, classes = Repertoire.of(actions), np.array([*map(encode_action, actions)])
    assert np.array_equal(repertoire.classes(repertoire.choices(classes)), classes)


class Sealed(gym.Wrapper):
    """Any use of its reward or info raises, and it gives the wrong reason for every ending."""

    def reset(self, **kwargs):
        return self.env.reset(**kwargs)[0], object()

    def step(self, action):
        obs, _, terminated, truncated, _ = self.env.step(action)
        return obs, object(), truncated, terminated, object()


def test_it_never_sees_the_reward_the_success_flag_or_why_an_episode_ended(demos, short, tmp_path):
    short = replace(short, episode_steps=10)
    plain = weights_after(demos, Lamps, tmp_path / "plain", short)
    assert weights_after(demos, lambda: Sealed(Lamps()), tmp_path / "sealed", short) == plain
    assert weights_after(demos, Lamps, tmp_path / "other", replace(short, seed=1)) != plain


@pytest.mark.parametrize("reward", [1.0, -1.0])
def test_an_ending_is_no_better_and_no_worse_than_playing_on(short, reward):
    """With the usual endings, a steady gain favours stalling and a steady loss favours dying."""
    trainer = new_trainer(replace(short, rollout_steps=32, discount=0.9))
    trainer._rewards = lambda played: np.full(len(played[0]), reward)
    torch.nn.init.constant_(trainer.ppo.policy.value_net.bias, reward / (1 - 0.9))
    demonstrated = torch.zeros(1, 32), torch.tensor([[288, 60]])
    assert trainer.update(Batch(demonstrated, restart=True), 0)["endings"] >= 2
    np.testing.assert_allclose(trainer.ppo.rollout_buffer.advantages, 0, atol=1e-5)


def test_latents_are_those_of_each_episode_alone_and_an_ending_repeats_the_last(base):
    network, games = load_network(base), [Lamps(), Lamps()]
    envs = LatentEnvs(games, network, REPERTOIRE)
    envs.set_attr("episode_steps", 2, indices=0)
    envs.seed(0)
    latents, episodes = envs.reset(), [[], []]
    for step in range(1, 6):
        for row, game in enumerate(games):
            episodes[row].append(np.full((4, 8, 3), game.ahead[0], np.uint8))
            alone = network(torch.from_numpy(np.stack(episodes[row]))[None])[0][0, -1]
            np.testing.assert_allclose(latents[row], alone.detach(), atol=1e-5)
        acted_in, (latents, _, ended, infos) = latents, envs.step(np.array([[2, 0], [0, 1]]))
        assert ended.tolist() == [step % 2 == 0, False]
        if ended[0]:
            assert np.array_equal(infos[0]["terminal_observation"], acted_in[0])
            episodes[0] = []


def test_the_actor_starts_as_the_head_and_the_checkpoint_acts_as_the_actor(short, base, tmp_path):
    found = Repertoire.of(LAMPS.values())
    assert (found.buttons.tolist(), found.cameras.tolist()) == ([1, 2, 288], [55, 65])
    trainer = new_trainer(short)
    trainer.save_policy(tmp_path, {})
    latents = torch.linspace(-2, 2, 96).reshape(3, 32)
    with torch.no_grad():
        actor = trainer.ppo.policy.get_distribution(latents).distribution
        heads = (load_network(x).log_probs(latents) for x in (base, tmp_path))
        for part, first, saved, kept in zip(actor, *heads, ([1, 2, 288], [55, 65]), strict=True):
            torch.testing.assert_close(part.probs, first[:, kept].softmax(-1))
            torch.testing.assert_close(part.probs, saved[:, kept].exp())


def test_a_resumed_run_equals_an_unbroken_one(demos, short, tmp_path, monkeypatch):
    interrupt_second_round(monkeypatch)
    generators = torch.get_rng_state(), np.random.get_state()[1]
    with pytest.raises(KeyboardInterrupt):
        train_gail(demos, Lamps, tmp_path / "broken", short)
    names = ("broken", "unbroken", "broken")
    assert len({weights_after(demos, Lamps, tmp_path / name, short) for name in names}) == 1
    assert len((tmp_path / "broken/log.jsonl").read_text().splitlines()) == 3
    assert torch.equal(generators[0], torch.get_rng_state())
    assert np.array_equal(generators[1], np.random.get_state()[1])
