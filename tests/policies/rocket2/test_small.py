"""The small preset's own parts, and its trainer on a tiny budget in real Doom."""

import copy
import itertools
import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import cv2
import gymnasium as gym
import numpy as np
import pytest
import safetensors.torch
import torch

from envwrappers.actions import noop_action
from envwrappers.codec import encode_action
from envwrappers.doom.practice import HELD_BACK_MAPS, TRAINING_MAPS, practice_world
from envwrappers.doom.varied import VariedDoomEnv
from envwrappers.goals import Interaction
from envwrappers.rollout import play
from policies import CheckpointError, GeneralSettings, Rocket2Policy, checkpoints, train_general
from policies.blocks.initial import zeroed
from policies.blocks.vit import ViTSize
from policies.rocket2 import PRESETS
from policies.rocket2.detail import Detail
from policies.rocket2.fusion import Glimpse
from policies.rocket2.heat_map import HeatMap
from policies.rocket2.network import ACTION_VECTOR_SIZE, Rocket2Network, action_vector
from policies.rocket2.policy import save_network
from policies.rocket2.similarity import patch_centres
from policies.rocket2.training.general.batches import (
    Glimpsed,
    draw_episodes,
    draw_pairs,
    draw_scenes,
)
from policies.rocket2.training.general.collection import Player
from policies.rocket2.training.general.growth import with_context
from policies.rocket2.training.general.losses import Losses
from policies.rocket2.training.general.playing import Play
from policies.rocket2.training.general.store import Scene, read_round, row_type
from policies.rocket2.training.general.train import GeneralTrainer
from policies.rocket2.training.start import MASK_BACKBONE, starting_network
from tests import hub

CPU = torch.device("cpu")
EYE_UNITS = 41
TINY = GeneralSettings(
    worlds=("rooms",),
    rounds=1,
    stills=1,
    episodes=1,
    copies=1,
    updates_per_round=2,
    scenes_per_update=1,
    episodes_per_update=2,
    decay_rounds=0,
)


@pytest.fixture(scope="module")
def network():
    hub.require(MASK_BACKBONE)
    return starting_network(None, "small", 0).eval()


@pytest.fixture(scope="module")
def stage(tmp_path_factory, network):
    folder = tmp_path_factory.mktemp("general") / "first"
    train_general(practice_world, TINY, folder)
    return folder


def test_hand_worked_peaks_gather_the_patches_that_vote_together():
    heat_map = HeatMap(8, 8, (4, 2), 0)
    centres = patch_centres((4, 2), torch.zeros(1))
    votes = torch.cat([centres, centres - 0.01, centres + 0.01], dim=-1)
    votes[1] = votes[0]
    # Odds of 3, 2 and 4 against the target's absence, which has 1.
    logits = torch.tensor([3, 2, 0, 0, 0, 0, 0, 4.0]).clamp(min=1e-9).log()
    peaks = heat_map._peaks(logits, votes, torch.zeros(8, 16))
    torch.testing.assert_close(peaks[:2, :2], centres[[7, 0]])
    torch.testing.assert_close(peaks[:2, 6].exp(), torch.tensor([0.4, 0.5]))
    assert peaks[2:, 6].exp().max() < 1e-4


def test_squares_of_patches_are_merged_and_split_in_place(network):
    numbers = torch.arange(240.0)[:, None]
    merged = network.vision._merged(numbers)
    assert merged[[0, 1, 10]].tolist() == [[0, 1, 20, 21], [2, 3, 22, 23], [40, 41, 60, 61]]
    assert torch.equal(network.vision._split(merged), numbers)


@torch.no_grad()
def test_cached_glimpses_give_what_playing_step_by_step_does(network):
    rng, vision = np.random.default_rng(0), network.vision
    goal_view, *frames = rng.integers(256, size=(4, 192, 320, 3), dtype=np.uint8)
    mask = np.zeros((192, 320), np.uint8)
    mask[90:110, 40:70] = 1
    policy = Rocket2Policy(network)
    goal = {"goal_view": goal_view, "goal_mask": mask, "interaction": Interaction.HUNT}
    played = [policy.infer(goal | {"pov": frame}) for frame in frames]

    patches = vision.encode_views(torch.from_numpy(np.stack([goal_view, *frames])))
    goals = vision.encode_goals(patches[:1], torch.from_numpy(vision.resize_mask(mask))[None])
    cached = Glimpse(vision.glimpse(patches[None, 1:], goals).code)
    still = torch.zeros(1, 3, ACTION_VECTOR_SIZE)
    prediction, _ = network.remember(
        *vision.recall(cached), torch.tensor([Interaction.HUNT]), still
    )
    camera = network.action_head(prediction.latent)[1][0]
    np.testing.assert_allclose(camera, [each.camera_logp for each in played], atol=1e-4)
    np.testing.assert_allclose(prediction.point[0], [each.point for each in played], atol=1e-4)


def test_a_checkpoint_names_its_frozen_vit_and_refuses_another(network, tmp_path):
    save_network(network, tmp_path)
    assert not any(
        "view_backbone" in x for x in checkpoints.read_tensors(tmp_path / "model.safetensors")
    )
    published = safetensors.torch.load_file(checkpoints.locate(MASK_BACKBONE) / "model.safetensors")
    vit = Rocket2Policy.load(tmp_path).network.vision.view_backbone
    assert torch.equal(vit.blocks[1].mlp["fc1"].weight, published["blocks.1.mlp.fc1.weight"])
    config = json.loads((tmp_path / "config.json").read_text())
    config["settings"]["vision"]["backbone"]["sha256"] = "0" * 64
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(CheckpointError, match="not the backbone"):
        Rocket2Policy.load(tmp_path)


@pytest.mark.parametrize("task", ["hunt", "approach"])
def test_the_shipped_small_does_as_asked_in_a_level_that_it_never_saw(network, task):
    policy = Rocket2Policy.load("small")
    with gym.make("CrossView-Doom-v0", scenario="basic", task=task, target="Cacodemon") as env:
        wins = [play(env, policy, 1_000_000 + number).success for number in range(4)]
    assert sum(wins) >= 3


def test_the_shipped_small_aims_down_at_low_objects_that_it_never_saw(network):
    policy, wins = Rocket2Policy.load("small"), []
    with VariedDoomEnv("mine_emerald", invents=True) as env:
        for seed in itertools.count(1_000_000):
            env.reset(seed=seed)
            target = env.level.judge.site.parts[0]
            if target.z + target.kind.height < EYE_UNITS:
                wins.append(play(env, policy, seed).success)
            if len(wins) == 8:
                break
    assert sum(wins) >= 5


@pytest.mark.filterwarnings("ignore:This cpu device has no")
def test_the_shipped_small_points_at_its_target_and_acts_alike_in_bfloat16(network):
    with gym.make("CrossView-Doom-v0", scenario="basic", task="hunt", viewpoint="first") as env:
        obs, _ = env.reset(seed=1_000_000)
    centre = np.argwhere(obs["goal_mask"]).mean(0) / obs["goal_mask"].shape
    exact, rough = (
        Rocket2Policy.load("small", precision=each).infer(obs) for each in ("float32", "bfloat16")
    )
    np.testing.assert_allclose(rough.point, centre[::-1], atol=0.04)
    assert 0 < np.abs(np.exp(exact.camera_logp) - np.exp(rough.camera_logp)).sum() / 2 < 0.03


def test_added_layers_change_nothing_and_an_added_detail_only_through_its_head(network):
    larger = with_context(network, 1, 16)
    assert sum(map(torch.numel, larger.parameters())) > sum(map(torch.numel, network.parameters()))
    zeroed(larger.vision.similarity.detail.cell_head)
    with gym.make("CrossView-Doom-v0", scenario="basic", task="hunt") as env:
        obs, _ = env.reset(seed=1_000_000)
    obs = {name: cv2.resize(x, (320, 192)) if np.ndim(x) else x for name, x in obs.items()}
    before, after = (Rocket2Policy(copy.deepcopy(x)).infer(obs) for x in (network, larger))
    np.testing.assert_allclose(after.camera_logp, before.camera_logp, atol=1e-4)
    with pytest.raises(ValueError, match="Only a network with a similarity"):
        with_context(starting_network("nano", "nano", 0), 1, None)


def test_the_detail_reads_every_level_of_light_in_bfloat16_as_in_float32():
    views = torch.arange(32 * 32 * 3).remainder(256).byte().view(1, 32, 32, 3)
    detail, read = Detail(8, 8, 1), []
    detail.stem.register_forward_pre_hook(lambda _, inputs: read.append(inputs[0]))
    detail(views)
    with torch.autocast("cpu", torch.bfloat16):
        detail(views)
    assert torch.equal(read[0].bfloat16(), read[1])


def test_a_masks_cells_are_those_in_which_the_detail_reads_its_pixels(network):
    vision = with_context(network, 0, 16).vision
    mask, views = np.zeros((192, 320), np.uint8), torch.zeros(2, 192, 320, 3, dtype=torch.uint8)
    # The lower left quarter of the patch in row 2 and column 3.
    mask[40:48, 48:56] = 1
    views[1, 40:48, 48:56] = 255
    coverage = vision.similarity.by_cell(torch.from_numpy(vision.resize_mask(mask)))
    assert coverage.nonzero().tolist() == [[43, 2]] and coverage[43, 2] == 1
    vision.similarity.detail.layers = torch.nn.ModuleList()  # Each reaches one cell further.
    dark, lit = vision.similarity.detail(views)
    assert (dark != lit).any(-1).nonzero().tolist() == [[43, 2], [43, 3], [63, 0], [63, 1]]


def test_the_similaritys_logits_in_training_are_those_that_it_plays_by(network):
    similarity = with_context(network, 0, 16).vision.similarity
    views = torch.randint(256, (2, 192, 320, 3), dtype=torch.uint8)
    patches, coverage = similarity(torch.randn(2, 240, 192), views), torch.rand(2, 3, 240, 4) ** 9
    by_cell = similarity.logits(patches[None], coverage[None])[0, 0, 1, 2].unflatten(0, (240, 4))
    goal = similarity.describe_goals(patches[:1], coverage[0, 2:])
    played = similarity.compare(patches[None, 1:], goal)[0, 0, :, 0]
    torch.testing.assert_close(played, by_cell.exp().mean(-1).log(), atol=1e-4, rtol=0)


def test_an_added_detail_learns_alone_and_refuses_scenes_without_pixels(stage, tmp_path):
    later = replace(TINY, checkpoint=str(stage), detail_alone=True, episodes_per_update=0)
    with pytest.raises(ValueError, match="no detail to train alone"):
        train_general(practice_world, later, tmp_path / "without")
    later = replace(later, added_detail=16, scenes_per_update=2, updates_per_round=30, rounds=2)
    with pytest.raises(ValueError, match="kept for a network with other inputs"):
        train_general(practice_world, later, tmp_path / "mixed", earlier=[stage])
    trained = train_general(practice_world, later, tmp_path / "later")
    log = map(json.loads, (tmp_path / "later/log.jsonl").read_text().splitlines())
    first, last = (each["pair_similarity_consistency"] for each in log)
    assert last < 0.9 * first
    before, after = (
        checkpoints.read_tensors(x / "model.safetensors") for x in (stage / "policy", trained)
    )
    moved = {x for x in before if not torch.equal(before[x], after[x][..., : before[x].shape[-1]])}
    assert moved == {"vision.similarity.log_sharpness"}
    with pytest.raises(ValueError, match="reads the pixels already"):
        with_context(Rocket2Policy.load(trained).network, 0, 16)


def test_no_held_back_map_is_trained_on():
    assert len(TRAINING_MAPS) == 27 and not set(TRAINING_MAPS) & set(HELD_BACK_MAPS)


def test_pairs_show_their_object_in_the_goal_and_a_copy_has_no_actions(stage):
    scenes = read_round(stage / "scenes/round-0001")
    assert [scene.is_episode for scene in scenes] == [False, False, True, False]
    assert [(scene.rows["teacher"] >= 0).any() for scene in scenes] == [True, False, True, False]
    for seed in range(20):
        pairs = draw_pairs(scenes, np.random.default_rng(seed), CPU)
        assert pairs.goal_masks.sum((1, 2)).min() > 0
        assert torch.equal(pairs.labels.masks.sum((1, 2, 3)) > 0, pairs.labels.visible[:, 0])


def test_a_scene_is_drawn_by_the_root_of_its_frames_up_to_a_limit():
    scenes = [Scene(np.zeros(1 + steps), 1, 0, True, -1, "rooms") for steps in (3, 12, 48, 400)]
    drawn = [len(x.rows) - 1 for x in draw_scenes(scenes, 4000, np.random.default_rng(0))]
    shares = np.unique(drawn, return_counts=True)[1] / 4000
    np.testing.assert_allclose(shares, np.array([1, 2, 4, 4]) / 11, atol=0.02)


def test_it_learns_to_point_and_act_in_a_few_scenes(stage):
    settings = replace(TINY, updates_per_round=24, learning_rate=0.012)
    trainer = GeneralTrainer(practice_world, starting_network(None, "small", 0), settings, CPU)
    trainer.add(read_round(stage / "scenes/round-0001"))
    measured = [trainer.update(trainer.draw(number), number) for number in range(24)]
    for name in ("cloning", "pair_similarity_consistency"):
        first, last = (np.mean([x[name] for x in part]) for part in (measured[:4], measured[-4:]))
        assert last < 0.7 * first, name


def first_update(stage, **changes):
    settings = replace(TINY, **changes)
    trainer = GeneralTrainer(practice_world, starting_network(None, "small", 0), settings, CPU)
    trainer.add(read_round(stage / "scenes/round-0001"))
    return trainer.update(trainer.draw(0), 0)


def test_bfloat16_gives_nearly_the_losses_of_float32(stage):
    exact, rounded = first_update(stage), first_update(stage, precision="bfloat16")
    for name in ("cloning", "pair_cloning", "pair_similarity_consistency"):
        assert rounded[name] == pytest.approx(exact[name], rel=0.05), name


def test_a_step_whose_target_is_out_of_view_counts_for_less_in_cloning(network):
    weighing = Losses(network, replace(TINY, unseen_weight=0.25))
    losses = dict.fromkeys(("cloning", "consistency", "visibility"), torch.tensor([[1.0, 6.0]]))
    labels = SimpleNamespace(visible=torch.tensor([[True, False]]), places=torch.zeros(1, 2, 6))
    every = torch.ones(1, 2, dtype=torch.bool)
    means = weighing._means(
        losses, SimpleNamespace(point=torch.zeros(1, 2, 2)), labels, every, every
    )
    assert means["cloning"] == (1 + 6 / 4) / 1.25 and means["visibility"] == 3.5


def test_the_teacher_finishes_what_an_idle_learner_began(stage):
    player = Player(stage / "policy", "float32")
    player.learner.act = lambda obs: player.learner.infer(obs) and noop_action()
    with practice_world("navigate_ocean", 0) as env:
        scene = player.play(env, "twelve", Play.LEARNER, np.random.default_rng(0), handover_steps=5)
    moved = [any(np.any(x) for x in frame.previous_action.values()) for frame in scene.frames]
    assert 2 <= moved.index(True) <= 6 and np.mean(moved[6:]) > 0.8
    assert scene.learner_won is None  # The win is not the learner's.


def test_a_look_goes_round_on_the_spot_and_shows_the_target_in_few_of_its_frames(stage):
    player, rng, shown = Player(stage / "policy", "float32"), np.random.default_rng(0), []
    with practice_world("rooms", 0) as env:
        level = env.unwrapped.level
        for _ in range(4):
            frames = player.look_round(env, "rooms", rng).frames
            shown.append(sum((frame.instances == 1).any() for frame in frames))
            assert len(frames) == 5
            assert level.world.player.distance_to(*level.scene.hidden_start[:2]) < 2
    # The view is about 106 degrees wide, and the turns 58 to 86.
    assert set(shown) <= {0, 1, 2, 3} and 4 <= sum(shown) <= 9


def test_a_stage_that_only_plays_keeps_its_scenes_and_its_weights(stage, tmp_path):
    counts = {"stills": 0, "episodes": 0, "scenes_per_update": 0, "episodes_per_update": 0}
    settings = replace(TINY, checkpoint=str(stage), looks=2, copies=0, **counts)
    after = train_general(practice_world, settings, tmp_path / "looks")
    scenes = read_round(tmp_path / "looks/scenes/round-0001")
    assert [len(scene.rows) - scene.views for scene in scenes] == [5, 5]
    before, after = (
        checkpoints.read_tensors(x / "model.safetensors") for x in (stage / "policy", after)
    )
    assert all(torch.equal(before[name], after[name]) for name in before)
    with pytest.raises(ValueError, match="neither plays nor learns"):
        replace(TINY, **counts)


@pytest.mark.parametrize("share", [-0.1, 1.0, float("nan")])
def test_a_dropout_that_is_no_share_or_hides_the_whole_summary_is_refused(share):
    with pytest.raises(ValueError, match=r"summary_dropout.*below 1"):
        replace(TINY, summary_dropout=share)


def test_an_episode_after_a_change_of_goal_follows_the_end_of_another(network):
    last_action = noop_action() | {"attack": 1}
    rows = np.zeros(4, row_type(network.vision))
    rows["teacher"] = -1
    rows["teacher"][:, Interaction.HUNT] = encode_action(noop_action())
    rows["teacher"][-1, Interaction.HUNT] = encode_action(last_action)
    scene = Scene(rows, 0, Interaction.HUNT, True, -1, "rooms")
    episode = Glimpsed(scene, torch.arange(4.0)[:, None], rows)
    batch = draw_episodes([episode], 1, np.random.default_rng(0), earlier_steps=2)
    assert batch.glimpse.code[0, :, 0].tolist() == [2, 3, 0, 1, 2, 3]
    assert batch.real[0].tolist() == [False] * 2 + [True] * 4
    assert batch.previous_actions[0, 2].tolist() == action_vector(last_action).tolist()
    assert not rows["previous_action"].any()


@torch.no_grad()
def test_interactions_by_step_give_what_changing_one_between_calls_does(network):
    vision, still = network.vision, torch.zeros(1, 4, ACTION_VECTOR_SIZE)
    patches = vision.encode_views(torch.randint(256, (5, 192, 320, 3), dtype=torch.uint8))
    goals = vision.encode_goals(patches[:1], torch.rand(1, 12, 20))
    verbs = torch.tensor([[Interaction.HUNT] * 2 + [Interaction.USE] * 2])
    whole, _ = network.remember(*vision.fuse(patches[None, 1:], goals), verbs, still)
    _, memory = network(patches[None, 1:3], goals, verbs[:, 0], still[:, :2])
    later, _ = network(patches[None, 3:], goals, verbs[:, 2], still[:, 2:], memory)
    torch.testing.assert_close(whole.latent[:, 2:], later.latent, atol=1e-4, rtol=0)


def test_a_later_stage_keeps_a_frozen_fusion_and_learns_from_the_earlier_scenes(stage, tmp_path):
    later = replace(TINY, checkpoint=str(stage), stills=0, episodes=0, scenes_per_update=0)
    after = train_general(practice_world, later, tmp_path / "later", earlier=[stage])
    before, after = (
        checkpoints.read_tensors(x / "model.safetensors") for x in (stage / "policy", after)
    )
    moved = {name for name in before if not torch.equal(before[name], after[name])}
    assert "recurrent.blocks.0.mlp0.layer.weight" in moved
    assert not any(name.startswith(("vision.layers", "vision.similarity")) for name in moved)
    with pytest.raises(ValueError, match="nothing to learn from"):
        train_general(practice_world, later, tmp_path / "empty")
    with pytest.raises(ValueError, match="not a pointer"):
        train_general(practice_world, replace(TINY, checkpoint="nano"), tmp_path / "nano")


def test_an_earlier_stage_whose_scenes_are_all_damaged_is_refused(stage, tmp_path):
    damaged = shutil.copytree(stage, tmp_path / "damaged")
    (rows,) = damaged.glob("scenes/*/rows.npy")
    rows.write_bytes(rows.read_bytes()[:-1])
    with pytest.raises(ValueError, match="damaged holds no scenes"):
        train_general(practice_world, TINY, tmp_path / "later", earlier=[stage, damaged])


def test_the_same_trainer_takes_the_papers_network(network, tmp_path):
    """With no similarity or heat map, and narrow enough for a test."""
    vision = replace(
        PRESETS["small"].vision, patch_width=None, view_tokens=2, mask=ViTSize(64, 1, 64)
    )
    paper = Rocket2Network(replace(PRESETS["paper"], vision=vision, width=32, temporal_layers=1))
    assert paper.vision.heat_map is None and paper.vision.similarity is None
    save_network(paper, tmp_path / "start")
    settings = replace(TINY, checkpoint=str(tmp_path / "start"), stills=0, copies=0)
    trained = Rocket2Policy.load(train_general(practice_world, settings, tmp_path / "run")).network
    assert not torch.equal(trained.vision.aux_head.weight, paper.vision.aux_head.weight)
    assert not torch.equal(trained.vision.updim_cross.weight, paper.vision.updim_cross.weight)
