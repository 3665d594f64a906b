"""One environment never harms another, nor the process that holds them."""

import gc
import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import pytest
import vizdoom

from tests.envwrappers.doom.rooms import small_env, start_x, text_room, write_wad

TURN = {"camera": [0, 30]}


def basic_game():
    game = vizdoom.DoomGame()
    game.load_config(f"{vizdoom.scenarios_path}/basic.cfg")
    game.set_render_crosshair(True)
    game.set_render_weapon(False)
    game.set_living_reward(-3)
    return game


def yaw_after(env, action):
    return round(env.step(action)[-1]["pose"]["yaw"])


def test_environments_that_are_given_one_game_play_it_alike_and_apart():
    game = basic_game()
    with small_env(engine=game, controls="scenario") as first:
        frame = first.reset(seed=0)[0]["pov"]
        with small_env(engine=game) as second:
            assert np.array_equal(second.reset(seed=0)[0]["pov"], frame)
            assert (yaw_after(second, TURN), second.step({})[1]) == (30, -6)
            assert second.step_limit == first.step_limit == 172
        assert yaw_after(first, {}) == 0 and game.is_running()
    assert game.get_available_buttons() == basic_game().get_available_buttons()
    assert game.get_vizdoom_path() == game.get_doom_config_path() == ""


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("source", ["scenario", "engine"])
def test_a_forked_child_gets_an_engine_of_its_own(source):
    def child():
        with pytest.raises(gym.error.ResetNeeded, match="forked"):
            env.step(TURN)
        env.reset(seed=0)
        assert yaw_after(env, TURN) == 30
        env.close()
        gc.collect(0)

    with small_env(**{source: "basic" if source == "scenario" else basic_game()}) as env:
        env.reset(seed=0)
        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        process.join()
        assert (process.exitcode, yaw_after(env, {})) == (0, 0)


def test_threads_start_engines_without_touching_the_working_folder(tmp_path, monkeypatch):
    wads = [write_wad(tmp_path / f"{x}.wad", text_room("MAP01", x)) for x in (1000, 2000)]
    (tmp_path / "doom2.wad").write_text("ViZDoom would take this for the game.")
    before = set(tmp_path.iterdir())
    monkeypatch.chdir(tmp_path)
    with monkeypatch.context() as patch, ThreadPoolExecutor(3) as pool:
        patch.delattr(os, "chdir")
        task = pool.submit(start_x, task="interact_chest")
        assert list(pool.map(lambda wad: start_x(scenario=wad.name), wads)) == [1000, 2000]
        task.result()
    assert set(tmp_path.iterdir()) == before


@pytest.mark.parametrize("has_memory_files", [True, False])
def test_a_configs_engine_is_run_and_its_settings_file_is_kept(
    tmp_path, monkeypatch, has_memory_files
):
    if not has_memory_files:
        monkeypatch.delattr(os, "memfd_create")
    engine = tmp_path / "my doom"
    engine.write_text(f'#!/bin/sh\ntouch "$0 ran"\nexec "{vizdoom.exe_path}" "$@"\n')
    engine.chmod(0o700)
    (tmp_path / "my.ini").write_text("[GlobalSettings]\n")
    write_wad(tmp_path / "a.wad", text_room("MAP01", 1000))
    lines = "vizdoom_path = my doom\ndoom_config_path = my.ini\ndoom_scenario_path = a.wad"
    (tmp_path / "a.cfg").write_text(lines)
    assert start_x(scenario=tmp_path / "a.cfg") == 1000
    assert (tmp_path / "my doom ran").exists()
    assert (tmp_path / "my.ini").read_text() == "[GlobalSettings]\n"


def test_a_config_that_vizdoom_would_read_unasked_is_named(tmp_path, monkeypatch):
    (tmp_path / "_vizdoom.cfg").write_text("screen_format = GRAY8")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=r"_vizdoom\.cfg over every other setting"):
        start_x(scenario="basic")
