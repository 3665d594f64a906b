"""A scenario's buttons, clock and outcome, against plain ViZDoom where it can play the same."""

import itertools

import numpy as np
import pytest
import vizdoom

from envwrappers.camera import wrap_degrees
from envwrappers.doom import DoomEnv
from envwrappers.doom.configs import stock_scenarios
from tests.envwrappers.doom.rooms import binary_room, small_env, text_room, write_wad


def play(env, actions, seed=0):
    """Return the poses, the return, and how the last step ended."""
    poses, total = [env.reset(seed=seed)[1]["pose"]], 0.0
    for action in actions:
        _, reward, terminated, truncated, info = env.step(action)
        poses.append(info["pose"])
        total += reward
        if terminated or truncated:
            break
    return poses, total, (terminated, truncated, info["success"], info["failure"])


def turned(poses):
    return sum(wrap_degrees(b["yaw"] - a["yaw"]) for a, b in itertools.pairwise(poses))


@pytest.fixture
def plain(tmp_path, monkeypatch):
    """Starts a stock scenario in ViZDoom itself."""
    monkeypatch.chdir(tmp_path)
    game = vizdoom.DoomGame()

    def start(name):
        game.load_config(f"{vizdoom.scenarios_path}/{name}.cfg")
        game.set_window_visible(False)
        game.init()
        game.set_seed(0)
        game.new_episode()
        return game

    yield start
    game.close()


@pytest.fixture
def room(tmp_path):
    def write(lines, more_lumps=()):
        write_wad(tmp_path / "room.wad", text_room("MAP01", 0), more_lumps)
        (tmp_path / "room.cfg").write_text(f"doom_scenario_path = room.wad\n{lines}")
        return tmp_path / "room.cfg"

    return write


@pytest.mark.parametrize("name", ["basic", "health_gathering", "take_cover"])
def test_forbidden_keys_earn_exactly_what_idling_earns_in_vizdoom(plain, name):
    game = plain(name)
    while not game.is_episode_finished():
        game.make_action([])
    with small_env(scenario=name, controls="scenario") as env:
        _, total, _ = play(env, itertools.repeat({"jump": 1, "sneak": 1, "camera": [5, 0]}))
        assert env.mapping.carried_out({"jump": 1})["jump"] == 0
    assert total == pytest.approx(game.get_total_reward())


def test_the_mouse_turns_no_faster_than_the_scenarios_keys(plain):
    game = plain("defend_the_center")
    before = game.get_game_variable(vizdoom.ANGLE)
    game.make_action([button == vizdoom.TURN_RIGHT for button in game.get_available_buttons()], 35)
    fastest = (before - game.get_game_variable(vizdoom.ANGLE)) % 360
    with small_env(scenario="defend_the_center", controls="scenario") as env:
        poses, *_ = play(env, [{"camera": [0, 30]}] * 20 + [{}] * 4)
        assert turned(poses) == pytest.approx(fastest, abs=0.01)
        for degrees in (-0.5, 2.0, -4.0):  # Slower moves add up, to within one press.
            poses, *_ = play(env, [{"camera": [0, degrees]}] * 24)
            assert turned(poses) == pytest.approx(24 * degrees, abs=7.1)


def test_a_scenarios_axes_keep_their_limits_only_under_its_own_controls(room):
    def game():
        game = vizdoom.DoomGame()
        game.load_config(str(room("")))
        game.add_available_button(vizdoom.TURN_LEFT_RIGHT_DELTA, 2)
        game.add_available_button(vizdoom.MOVE_FORWARD_BACKWARD_DELTA)
        return game

    outcomes = {}
    for controls in ("all", "scenario"):
        with small_env(engine=game(), controls=controls) as env:
            turn = turned(play(env, [{"camera": [0, 10]}] * 4)[0])
            outcomes[controls] = turn, play(env, [{"forward": 1}] * 4)[0][-1]["x"]
    assert outcomes["all"][0] == pytest.approx(40, abs=0.02)
    assert outcomes["scenario"][0] == pytest.approx(7 * 2, abs=0.1)
    assert outcomes["scenario"][1] == outcomes["all"][1] > 10


@pytest.mark.parametrize(("controls", "is_free"), [("all", True), ("scenario", False)])
def test_all_controls_act_where_a_map_forbids_them(room, controls, is_free):
    rules = [("MAPINFO", b'map MAP01 "Room" { nojump nofreelook }')]
    with small_env(scenario=room("", rules), controls=controls) as env:
        pose = play(env, [{"jump": 1, "camera": [5, 0]}] * 2)[0][-1]
    assert (pose["z"] > 0, pose["pitch"] > 0) == (is_free, is_free)


def test_sprint_never_slows_a_player_who_always_runs(room):
    with small_env(scenario=room("game_args = +cl_run 1")) as env:
        ends = [play(env, [{"forward": 1, "sprint": x}] * 4)[0][-1]["x"] for x in (0, 1)]
    assert ends[0] == ends[1] > 25


def test_an_episode_starts_on_the_first_tic_that_moves_a_slow_player(room):
    slow = b'actor Slow : DoomPlayer { ReactionTime 20 Player.DisplayName "Slow" }'
    lumps = [("DECORATE", slow), ("MAPINFO", b'gameinfo { playerclasses = "Slow" }')]
    scenario = room("episode_timeout = 35\nliving_reward = 1", lumps)
    with small_env(scenario=scenario, controls="scenario") as env:
        poses, total, _ = play(env, itertools.repeat({"camera": [0, 10]}))
    assert turned(poses[:2]) == pytest.approx(10, abs=0.02)
    assert (len(poses) - 1, total) == (9, 35)  # 16 tics are left of the scenario's own 35.


def test_a_time_limit_among_the_arguments_truncates(room):
    with small_env(scenario=room("game_args = +timelimit 0.01")) as env:
        assert play(env, [{}] * 40)[2][:2] == (False, True)


def test_only_scenarios_that_can_be_won_are_judged():
    unjudged = {name for name in stock_scenarios() if not DoomEnv(scenario=name).judges}
    assert unjudged == {
        "deathmatch", "defend_the_center", "defend_the_line", "health_gathering",
        "health_gathering_supreme", "take_cover",
    }  # fmt: skip


def test_surviving_to_the_limit_is_neither_a_success_nor_a_failure():
    with small_env(scenario="health_gathering", step_limit=4) as env:
        assert play(env, [{}] * 4)[1:] == (7, (False, True, None, None))


@pytest.mark.parametrize("build", [text_room, binary_room])
def test_a_levels_exit_wins_it(tmp_path, build):
    assert not DoomEnv(scenario=write_wad(tmp_path / "shut.wad", build("MAP01", 0))).judges
    with small_env(scenario=write_wad(tmp_path / "a.wad", build("MAP01", 0, has_exit=True))) as env:
        actions = ({"forward": 1, "use": step % 2} for step in range(40))
        assert play(env, actions)[2] == (True, False, True, None)


@pytest.mark.parametrize("name", ["basic_audio", "freedoom1"])
def test_a_stock_config_that_asks_for_sound_plays_and_repeats_by_its_seed(name):
    with small_env(scenario=name) as env:
        frames = []
        for _ in range(2):
            frames.append([env.reset(seed=5)[0]["pov"]])
            frames[-1] += [env.step({"forward": 1, "attack": 1})[0]["pov"] for _ in range(30)]
    assert np.array_equal(*frames) and frames[0][0].any()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [({"scenario": "basic", "controls": "own"}, "'all' or"), ({"controls": "scenario"}, "needs a")],
)
def test_bad_controls_are_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        DoomEnv(**arguments)


def test_a_configs_ticrate_is_replaced_and_a_callers_is_given_back():
    game = vizdoom.DoomGame()
    game.load_config(f"{vizdoom.scenarios_path}/basic.cfg")
    game.set_ticrate(70)
    with small_env(engine=game) as env:
        env.reset(seed=0)
        assert game.get_ticrate() == 35
    assert game.get_ticrate() == 70
