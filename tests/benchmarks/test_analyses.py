import io
import json
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from benchmarks import analyses
from benchmarks.analysis import figures
from benchmarks.core.episode import Episode
from benchmarks.evaluator import Trial, evaluate
from benchmarks.experiments.analyses import estimates, findings, measures
from benchmarks.experiments.analyses.run import _figures
from benchmarks.experiments.analyses.tracer import Step, Tracer, belief, steps_in, units_short
from envwrappers.doom import DoomEnv
from envwrappers.doom.tasks.catalogue import TASKS
from envwrappers.doom.tasks.layout import generate_scene
from envwrappers.tasks import LANDMARK_OFFSET
from policies import Rocket2Policy
from tests.policies.rocket2.test_attention import tiny_paper_policy

SEED = 1_000_000
SMALL = (256, 144)


def step(**changes):
    return Step(0.0, 0.0, 200.0, True, "", 0.0)._replace(**changes)


def pointing(*choices):
    return [step(pointed=choice) for choice in choices]


@pytest.mark.parametrize(
    ("failure", "steps", "cause"),
    [
        ("wrong_target", pointing(1, 2, 1, 0, *[2] * 9), "never settled"),
        ("wrong_target", pointing(*[1] * 5, *[3] * 5), "then switched"),
        ("wrong_target", pointing(2, 2, 1, 1, 1, 0, 0, 0), "hit another"),
        ("wrong_target", pointing(0, 0), "pointed at nothing"),
        ("timeout", [step(units_short=9, pointed=1)] * 30, "stopped short"),
        ("timeout", [step(units_short=9, pointed=0)] * 30, "still searching"),
        ("timeout", [step(units_short=-9)] * 30, "within reach"),
        ("timeout", [step(units_short=9, walk="f")] * 30, "on the spot"),
        ("timeout", [step(x=9.5 * n, walk="f") for n in range(30)], "on its way"),
        ("timeout", [step()] * 30, "standing far off"),
        ("wrong_order", [step()], "wrong order"),
    ],
)
def test_causes(failure, steps, cause):
    assert cause in measures.cause_of(failure, steps)


def condition(*runs, won=()):
    episodes = [
        Episode("c", "t", n, success=n in won, notes={"steps": run}) for n, run in enumerate(runs)
    ]
    return [findings.Condition("c", "side", episodes)]


def values(row):
    return {name: estimate["value"] for name, estimate in row.items()}


def test_jitter_and_stalls_are_counted_as_worked_by_hand():
    yaws, walks = (5, -5, 2, -0.5, 3, 0, -3), ("f", "f", "fl", "f", "", "", "")
    steps = [step(yaw_degrees=yaw, walk=walk) for yaw, walk in zip(yaws, walks, strict=True)]
    stall = [step(units_short=48)]
    brief, long = steps + stall * 9 + [step()] * 4, stall * 10 + [step()] * 10  # A second each.
    data = findings.motion_section(condition(brief, brief, long, long, won=[3])).data
    assert values(data["stops"]["c"]) == {"stopped_short": 0.5, "stopped_short_and_failed": 0.25}
    jitter = values(data["jitter"]["c"])
    assert jitter == {"yaw_reversals_per_second": 1.0, "walk_changes_per_second": 1.5}


def test_a_point_that_slides_off_shows_as_drift():
    instances = np.zeros((50, 100), np.uint8)
    instances[20:30, 15:25], instances[20:30, 75:85], instances[:, 45:55] = 1, 2, 101
    beliefs = [
        belief(SimpleNamespace(point=np.array([x, 0.5]), visibility=visibility), instances)
        for x, visibility in ((0.2, 0.9), (0.2, 0.1), (0.5, 0.9), (0.8, 0.9))
    ]
    assert [pointed for _, pointed, _ in beliefs] == [1, 0, 0, 2]
    sliding = [(*step()[:6], *each) for each in beliefs]
    after_the_hold = sliding[:1] * 3
    runs = condition(sliding + after_the_hold, sliding, sliding[:1] * 4)
    data = findings.drift_section(runs, hold_steps=4).data
    periods = [*map(values, data["periods"].values())]
    assert [each["error"] for each in periods] == pytest.approx([0, 0, 0.3, 0.6])
    assert [each["on_target"] for each in periods] == pytest.approx([1, 1 / 3, 1 / 3, 1 / 3])
    assert values(data["changes"]["c"]) == {"lost": 2 / 3, "found": None}


def test_a_rates_interval_counts_episodes_and_not_steps():
    all_or_nothing = estimates.rate([1000, 0] * 50, [1000] * 100)
    # 1.96 standard errors of 100 coin tosses.
    assert all_or_nothing.interval == pytest.approx((0.402, 0.598), abs=0.015)
    assert estimates.rate([1, 5], [1, 11]).value == 0.5
    assert estimates.rate([3], [2]).text(".1f") == "1.5 of 1"


def test_a_column_whose_episodes_were_all_lost_is_left_blank():
    for section in (findings.motion_section(condition()), findings.drift_section(condition(), 4)):
        assert {cell for table in section.tables for row in table.rows for cell in row[1:]} == {"-"}


@pytest.fixture(scope="module", params=["hunt_fence", "place_minecart", "navigate_village"])
def env(request):
    with DoomEnv(request.param, resolution=SMALL, instance_masks=True) as env:
        yield env


def test_the_order_between_views_is_the_one_that_the_engine_draws(env):
    for seed in range(SEED, SEED + 4):
        _, info = env.reset(seed=seed)
        scene = env.level.world.scene
        sites = [scene.target, *(site for site in range(3) if site != scene.target)]
        here, there = (
            sorted(sites, key=lambda site: np.nonzero(view == sites.index(site) + 1)[1].mean())
            for view in (info["instances"], info["goal_instances"])
        )
        assert scene.left_to_right(scene.start) == here
        assert scene.left_to_right(scene.cameras["side"]) == there


@pytest.mark.parametrize(("there", "group"), [([0, 1, 2], 0), ([2, 1, 0], 1), ([1, 0, 2], 2)])
def test_scenes_are_grouped_by_order_and_the_targets_place(there, group):
    scene = SimpleNamespace(start=[0, 1, 2], cameras={"side": there}, left_to_right=list, target=1)
    assert measures.order_between_views(scene, "side") == measures.ORDERS[group]


def test_a_banner_misleads_when_perspective_brings_it_nearer():
    scene = generate_scene(TASKS["interact_chest"], SEED)
    target = scene.sites[scene.target]
    for stands_on_target, group in ((scene.target, 0), (scene.decoy, 1)):
        banners = [SimpleNamespace(x=each.x, y=each.y) for each in scene.landmarks]
        banners[stands_on_target] = target
        moved = SimpleNamespace(**vars(scene) | {"landmarks": banners})
        assert measures.banner_between_views(moved, "side") == measures.BANNERS[group]


def test_removing_the_landmarks_changes_little_but_their_pixels(env):
    obs, info = env.reset(seed=SEED)
    bare, bare_info = env.reset(seed=SEED, options={"landmarks": False})
    for image, labels in (("pov", "instances"), ("goal_view", "goal_instances")):
        assert bare_info[labels].max() == 3
        changed = (obs[image] != bare[image]).any(-1)
        assert changed[info[labels] > LANDMARK_OFFSET].mean() > 0.9 and changed.mean() < 0.1
        assert not changed[np.isin(info[labels], (1, 2, 3))].any()
    assert not any("Banner" in each.name for each in env._state.objects)
    np.testing.assert_array_equal(env.reset(seed=SEED)[0]["pov"], obs["pov"])


def test_a_hold_keeps_the_agent_still_and_the_teacher_wins_just_within_reach(env):
    tracer = Tracer(env.make_teacher(), env, hold_steps=5)
    obs, info = env.reset(seed=SEED, options={"landmarks": False})
    while not info["success"]:
        obs, _, _, _, info = env.step(tracer.act(obs))
    assert len({each[:2] for each in tracer.steps[:6]}) == 1
    assert tracer.steps[0].units_short > 50 and -70 < units_short(env.level) < 0


def test_the_script_plays_the_benchmarks_episodes_and_resumes(tmp_path, monkeypatch):
    flags = "--task tool_lava --episodes 1 --long-episodes 1 --hold-steps 8 --resolution 256 144"
    arguments = [*flags.split(), "--workers", "1", "--no-figures", "--out", str(tmp_path)]
    analyses.main(arguments)
    results = json.loads((tmp_path / "results.json").read_text())
    by_order = results["findings"]["order"]["policy (side)"]
    assert sum(each["judged"] for each in by_order.values()) == 1

    def make_env():
        return DoomEnv("tool_lava", resolution=SMALL)

    [plain] = evaluate([Trial("c", "t", make_env, lambda env: Rocket2Policy.load(), [SEED])])
    traced = json.loads((tmp_path / "episodes.jsonl").read_text().splitlines()[0])
    assert (traced["success"], len(steps_in(traced["notes"]))) == (plain.success, plain.steps)

    monkeypatch.delattr(Tracer, "act")
    analyses.main(arguments)
    assert json.loads((tmp_path / "results.json").read_text())["findings"] == results["findings"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--task hunt", "no task 'hunt'"),
        ("--hold-steps 2", "at least 4"),
        ("--resolution 0 9", "whole pixels"),
        ("--policy missing", "no such file or folder"),
    ],
)
def test_bad_flags_are_named(flags, cause, tmp_path, capsys):
    with pytest.raises(SystemExit) as ended:
        analyses.main([*flags.split(), "--out", str(tmp_path)])
    assert ended.value.code and cause in f"{ended.value} {capsys.readouterr().err}"


@pytest.fixture
def brief_episodes(monkeypatch):
    def brief_env(task, **options):
        return DoomEnv(task, resolution=SMALL, step_limit=3, **options)

    monkeypatch.setattr("benchmarks.experiments.analyses.figures.DoomEnv", brief_env)
    monkeypatch.setattr("benchmarks.core.charts._DOTS_PER_INCH", 40)


def assert_is_a_picture(png):
    assert np.asarray(Image.open(io.BytesIO(png)).convert("L")).std() > 20


def test_the_script_draws_the_figures_of_another_architecture(brief_episodes, tmp_path):
    tiny_paper_policy().save(tmp_path / "paper")
    section = _figures(analyses.Settings(), Rocket2Policy.load(tmp_path / "paper"))
    assert [figure.name for figure in section.figures] == ["attention", "paths", "other_episode"]
    for figure in section.figures:
        assert_is_a_picture(figure.png)
    assert section.figures[2].caption.endswith("It ended in timeout.")


def test_a_goal_from_another_episode_is_what_the_policy_is_shown(brief_episodes, monkeypatch):
    shown, act = [], Tracer.act
    monkeypatch.setattr(Tracer, "act", lambda self, obs: shown.append(obs) or act(self, obs))
    figure = figures.other_episode_figure("nano", "interact_chest", goal_task="mine_coal")
    with DoomEnv("mine_coal", resolution=SMALL) as source:
        wanted, _ = source.reset(seed=SEED + 1)
    for key in ("goal_view", "goal_mask", "interaction"):
        np.testing.assert_array_equal(shown[-1][key], wanted[key])
    assert_is_a_picture(figure.png)
