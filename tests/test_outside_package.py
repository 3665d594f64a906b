"""Every command and the page take an outside engine, task and policy, with no change to ours."""

import contextlib
import json
import sys
import tomllib
from pathlib import Path

import gymnasium as gym
import pytest

import envwrappers
from benchmarks import imitation, transfer
from benchmarks.experiments import interaction12
from crossview.cli import main
from envwrappers import registry
from envwrappers.demos import find_demos, record_episodes
from envwrappers.doom import DoomEnv
from tests.crossview.ui.harness import Site, serving
from tests.envwrappers.demos.harness import NoiseEnv

PACKAGE = Path(__file__).with_name("outside_package")
GAME = ["--env", "corridor", "--task", "either_end"]
SMALL = ["--resolution", "32", "18"]


@contextlib.contextmanager
def own_registries():
    """Forget afterwards whatever was registered, and look afresh for entry points."""
    ids = set(gym.registry)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(registry, "_registered_engines", {})
        patch.setattr(registry, "_registered_tasks", {})
        try:
            yield patch
        finally:
            registry.engines.cache_clear()
            registry._outside_tasks.cache_clear()
            for added in set(gym.registry) - ids:
                del gym.registry[added]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Write the metadata that pip would, and put the package on the path."""
    project = tomllib.loads((PACKAGE / "pyproject.toml").read_text())["project"]
    (info := tmp_path_factory.mktemp("site") / "corridor-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: corridor\nVersion: 1\n")
    with (info / "entry_points.txt").open("w") as file:
        for group, points in project["entry-points"].items():
            print(f"[{group}]", *map(" = ".join, points.items()), sep="\n", file=file)
    with own_registries() as patch:
        patch.syspath_prepend(info.parent)
        patch.syspath_prepend(PACKAGE)
        registry.engines.cache_clear()
        registry._outside_tasks.cache_clear()
        yield
    sys.modules.pop("corridor", None)


@pytest.fixture(scope="module")
def trained(installed, tmp_path_factory):
    out = tmp_path_factory.mktemp("agents") / "walker"
    main(["train", "walker", *GAME, *SMALL, "--updates", "4", "--out", str(out)])
    return out / "policy"


def results_in(out):
    return json.loads((out / "results.json").read_text())


def test_train_teaches_what_run_then_shows(trained, tmp_path, capsys):
    play = ["run", *GAME, *SMALL, "--episodes", "2", "--out", str(tmp_path)]
    main([*play, "--policy", "walker"])
    assert "Seed 1000000: wrong_end after 4 steps" in capsys.readouterr().out
    main([*play, "--policy", str(trained)])
    assert "2 of 2 succeeded" in capsys.readouterr().out


def test_record_names_the_task_and_tells_it_from_the_engines_own_game(installed, tmp_path):
    for game in (GAME, GAME[:2], GAME):
        main(["record", *game, *SMALL, "--episodes", "2", "--out", str(tmp_path)])
    recorded = [
        (x.metadata["engine"], str(x.metadata["task"]), x.success) for x in find_demos(tmp_path)
    ]
    assert sorted(recorded) == [
        *[("Corridor-v0", "None", True)] * 2,
        *[("Corridor-v0", "either_end", True)] * 2,
    ]


@pytest.mark.parametrize(
    ("command", "column"),
    [(lambda flags: main(["benchmark", *flags]), "policy"), (transfer.main, None)],
)
def test_benchmarks_score_it_beside_the_controls_that_suit(command, column, trained, tmp_path):
    command([*GAME[:2], "--policy", str(trained), "--episodes", "4", "--out", str(tmp_path)])
    table = results_in(tmp_path)["scores"]
    assert list(table) == ["default", "either_end", "all tasks"]
    scores = table["either_end"]
    assert list(scores) == [column or str(trained), "random"]
    assert scores[column or str(trained)]["successes"] == 4 > scores["random"]["successes"]


def test_an_unknown_task_is_refused_with_the_choices(installed):
    with pytest.raises(ValueError, match="corridor has no task 'far'; it has either_end"):
        envwrappers.make("corridor", "far")


def test_the_imitation_benchmark_learns_from_its_teacher(installed, tmp_path):
    flags = ["--method", "sbc", "--demo-counts", "2", "--episodes", "2", "--out", str(tmp_path)]
    imitation.main([*GAME, *SMALL, *flags])
    assert results_in(tmp_path)["scores"]["either_end"]["S-BC (2)"]["successes"] == 2


def test_the_page_offers_and_plays_all_three(trained, tmp_path):
    with (
        serving(tmp_path, [trained.parent], policy="random") as server,
        Site(server.link).tab() as tab,
    ):
        menus = tab.open(engine="corridor", task="either_end", policy="walker")["menus"]
        assert "corridor" in menus["engine"] and menus["task"] == ["", "either_end"]
        for policy, outcome in (("walker", "wrong_end"), ("walker/policy", "success")):
            assert policy in menus["policy"]
            tab.open(policy=policy)
            tab.send("run")
            assert tab.until(lambda x: x["episode"]["outcome"])["episode"]["outcome"] == outcome


def test_what_one_process_registers_reaches_its_workers(tmp_path):
    class Short(NoiseEnv):
        def __init__(self, **options):
            super().__init__(length=2, **options)

    class Idle:
        def reset(self, seed=None):
            pass

        def act(self, obs):
            return {}

    with own_registries():
        envwrappers.register_engine("Noise-v0", NoiseEnv)
        envwrappers.register_task("short", Short)
        factory = registry.EnvFactory.of("noise", "short").with_options({"resolution": (16, 16)})
        demos = record_episodes(factory, lambda env: Idle(), range(2), tmp_path, workers=2)
    assert [(x.metadata["task"], x.metadata["steps"]) for x in demos] == [("short", 2)] * 2


def test_a_task_in_doom_leaves_dooms_own_as_they_are():
    class Basic(DoomEnv):
        def __init__(self, **options):
            super().__init__("hunt", scenario="basic", **options)

    with own_registries():
        for name in ("basic_hunt", "mine_coal"):
            envwrappers.register_task(name, Basic)
        envwrappers.register_task("broken", "absent_package:Task")
        with pytest.warns(UserWarning, match="Cannot load the task broken"):
            assert registry.find_engine("doom").outside_tasks() == {"basic_hunt": Basic}
        assert interaction12.Settings().tasks == envwrappers.INTERACTION12
        settings = interaction12.Settings(
            "teacher", task=("basic_hunt",), episodes=1, control=("mask-only",), workers=1
        )
        report = interaction12.run(settings)
    assert report.episodes[0].success and "counterparts" not in report.caveat
    assert list(report.conditions) == ["policy (side)", "mask-only (side)"]


def test_an_installed_engines_id_or_a_class_of_another_kind_is_refused():
    with own_registries():
        with pytest.raises(ValueError, match="installed engine"):
            envwrappers.register_engine("CrossView-Doom-v0", NoiseEnv)
        with pytest.raises(ValueError, match="not a subclass of CrossViewEnv"):
            envwrappers.register_task("pole", gym.Env)
