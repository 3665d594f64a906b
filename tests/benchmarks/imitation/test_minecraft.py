"""The paper's protocols, through the engines' real Python layers and stand-ins for the game."""

import numpy as np
import pytest
import torch

from benchmarks.experiments.imitation.settings import Settings
from benchmarks.judges import MineCLIP
from benchmarks.judges.cave import CaveNetwork
from tests.benchmarks.imitation.harness import compare, write_demos
from tests.envwrappers.minedojo import game as minedojo_game
from tests.envwrappers.minedojo.harness import write_interpreter
from tests.envwrappers.minerl import malmo
from tests.envwrappers.minerl.harness import patched_python

MARKUP = "<img src=x onerror=alert(1)>[bold]$\\frac$"


class StandInMineCLIP:
    """Finds every clip to have a cosine of 0.2 with the prompt, which it keeps."""

    logit_scale = 100.0

    def __init__(self):
        self.prompts = set()

    def encode_text(self, prompt):
        self.prompts.add(prompt)
        return torch.ones(1)

    def encode_frames(self, frames):
        return torch.ones(len(frames), 1)

    def encode_clips(self, frame_features):
        return frame_features.mean(dim=1)

    def cosines(self, clips, texts):
        return 0.2 * clips @ texts.T


def save_classifier_that_sees_only_caves(folder):
    network = CaveNetwork()
    with torch.no_grad():
        network.layers[-1].weight.zero_()
        network.layers[-1].bias.copy_(torch.tensor([0.0, 5.0]))
    network.save(folder, {})
    return folder


def test_the_default_sizes_are_the_papers():
    given = {"demos": "folder", "encoder": "1x.weights"}
    minedojo = Settings(env="minedojo", mineclip="attn.pth", **given)
    minerl = Settings(env="minerl", cave_classifier="caves", full=True, **given)
    assert (len(minedojo.tasks), len(minedojo.seeds), minedojo.counts) == (6, 100, (100,))
    assert (len(minerl.seeds), minerl.counts) == (20 * 10 * 3, (10, 25, 50, 100))
    assert minedojo.frame_size == minerl.frame_size == (640, 360)


def test_minedojo_resets_fast_and_grades_creative_tasks(
    tmp_path, engines_python, encoder, monkeypatch
):
    model = StandInMineCLIP()
    monkeypatch.setattr(MineCLIP, "load", lambda file, device: model)
    (tmp_path / "attn.pth").touch()
    for task in ("harvest_log", "dig_hole"):
        write_demos(tmp_path / "demos" / task, "a")
    with minedojo_game.serving() as game:
        results = compare(
            tmp_path / "out",
            "--env minedojo --task harvest_log dig_hole --method sbc random --demo-counts 1 "
            "--episodes 2 --step-limit 3 --resolution 32 18",
            *("--demos", tmp_path / "demos", "--encoder", encoder),
            *("--mineclip", tmp_path / "attn.pth"),
            *("--python", write_interpreter(tmp_path / "bin", engines_python, game)),
        )
    # In each task, each agent gets a world for its first episode and is teleported for its second.
    assert len(game.missions) == game.chat().count("/kill") == 4
    assert model.prompts == {"Dig a hole in the ground."}
    assert results["findings"]["creative"]["dig_hole"]["S-BC (1)"] == pytest.approx(
        {"mean": 20, "deviation": 0, "episodes": 2}, abs=1e-4
    )
    assert list(results["scores"]) == ["harvest_log", "all tasks"]
    assert results["scores"]["all tasks"]["S-BC (1)"]["failures"] == {"timeout": 2}


@pytest.fixture(scope="module")
def minerl(tmp_path_factory, engines_python, encoder):
    """A run whose folders and demonstrations have markup for names."""
    root = tmp_path_factory.mktemp("minerl")
    (root / MARKUP).mkdir()
    named_encoder = root / MARKUP / MARKUP
    named_encoder.symlink_to(encoder)
    with malmo.serving() as server:
        python = patched_python(root / "engine", engines_python, server, MINERL_TEST_SMALL_FRAMES=1)
        results = compare(
            root / "out",
            "--env minerl --method sbc bc gail --demo-counts 2 --gail-steps 8 --episodes 3 "
            "--worlds 7 9 --resolution 32 18",
            *("--demos", write_demos(root / MARKUP / "demos", "a", MARKUP)),
            *("--encoder", named_encoder),
            *("--cave-classifier", save_classifier_that_sees_only_caves(root / "caves")),
            *("--python", python),
        )
    return results, server.games[-9:], (root / "out/report.html").read_text()


def test_minerl_goes_round_the_worlds_and_is_won_by_the_101st_cave_frame(minerl):
    results, games, _ = minerl
    assert [game.seed for game in games] == [7, 9, 7] * 3
    assert {(x["success"], x["steps"]) for x in results["episodes"]} == {(True, 101)}
    assert results["findings"]["completion"]["find_cave"]["BC (2)"] == pytest.approx(5.05)
    assert results["settings"]["methods"]["bc"]["epochs"] == 2
    assert results["findings"]["map"]["cave_frames"] == 16


def test_the_game_receives_the_turns_that_sbc_copies(minerl):
    _, (game, *_), _ = minerl
    yaws = np.array([float(step["camera"].split()[1]) for step in game.steps])
    assert yaws.any() and np.isin(yaws.round(3), 3.0 * np.arange(8)).all()


def test_names_stay_text_in_the_report(minerl):
    *_, page = minerl
    assert "<img src=x" not in page and "&lt;img src=x onerror=alert(1)&gt;[bold]" in page
