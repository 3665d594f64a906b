"""SIGKILL of an engine's owner, or of the engine, leaves no process and no file."""

import contextlib
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest
import vizdoom

from envwrappers import EngineCrashed
from envwrappers.bridge.links import WorkerLink
from envwrappers.desktop.xvfb import VirtualDisplay
from envwrappers.doom import DoomEnv
from envwrappers.runtime.reaper import Workspace
from tests.processes import is_alive, wait_until, wait_until_gone

# MineStudio and MineDojo launch their games in this way.
LAUNCHER = """
import subprocess, tempfile
class Driver:
    def __init__(self):
        tempfile.mkdtemp()
        game = ["xvfb-run", "-a", "sh", "-c", "echo $DISPLAY; exec sleep 600"]
        self.display = subprocess.Popen(game, stdout=subprocess.PIPE).stdout.readline()
    def number(self):
        return int(self.display[1:])
"""


@pytest.fixture(autouse=True)
def temporary_folder_ends_empty(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("temporary")
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", None)
    yield
    # The sound library keeps one such folder for each user, whichever program loads it.
    assert [file for file in folder.iterdir() if not file.name.startswith("pulse-")] == []


@contextlib.contextmanager
def killed_afterwards(work):
    """Yield a process that runs ``work(wait)``, and the message that it then waits with."""
    ours, theirs = multiprocessing.Pipe()

    def wait(message=None):
        theirs.send(message)
        time.sleep(600)

    owner = multiprocessing.get_context("fork").Process(target=work, args=(wait,))
    owner.start()
    try:
        assert ours.poll(120), "it never got there"
        started = psutil.Process(owner.pid).children(recursive=True)
        yield psutil.Process(owner.pid), ours.recv()
    finally:
        owner.kill()
        owner.join()
    wait_until_gone(started)


def shared_memory(process):
    return {Path(each.path) for each in process.memory_maps() if "/dev/shm/ViZDoom" in each.path}


def new_engine(older=()):
    def engines():
        return [x for x in psutil.Process().children() if x not in older and x.name() == "vizdoom"]

    return wait_until(engines, "the engine has a process")[0]


def test_dooms_shared_memory_goes_after_a_kill_in_its_start_and_a_neighbours_stays():
    def start_but_never_learn_its_name(wait):
        vizdoom.DoomGame.get_instance_id = lambda game: wait()
        DoomEnv().reset()

    inherited = shared_memory(psutil.Process())
    with DoomEnv() as neighbour:
        with killed_afterwards(start_but_never_learn_its_name) as (owner, _):
            files = shared_memory(owner) - inherited
            neighbour.reset()  # Its files are as new as the doomed engine's.
        assert len(files) == 3 and not any(map(Path.exists, files))
        spared = shared_memory(psutil.Process(neighbour.engine_pid))
        assert len(spared) == 3 and all(map(Path.exists, spared))
        neighbour.step({})


def test_dooms_shared_memory_goes_when_the_engine_is_killed_in_its_start(monkeypatch):
    older, before, files = psutil.Process().children(), shared_memory(psutil.Process()), set()
    init = vizdoom.DoomGame.init

    def init_and_crash(game):
        init(game)
        files.update(shared_memory(psutil.Process()) - before)
        new_engine(older).kill()
        game.new_episode()

    monkeypatch.setattr(vizdoom.DoomGame, "init", init_and_crash)
    with DoomEnv(deadline_s=20) as env, pytest.raises(EngineCrashed, match="during start"):
        env.reset()
    assert len(files) == 3 and not any(map(Path.exists, files))


def display_files(number):
    """Return each with its inode and time, since a free number is soon another display's."""
    found = set()
    for file in (Path(f"/tmp/.X11-unix/X{number}"), Path(f"/tmp/.X{number}-lock")):
        with contextlib.suppress(FileNotFoundError):
            found.add((file, file.stat().st_ino, file.stat().st_ctime_ns))
    return found


@pytest.mark.parametrize("xvfb_dies_first", [False, True])
def test_a_virtual_desktop_leaves_no_socket(xvfb_dies_first):
    def show(wait):
        display = VirtualDisplay()
        display.start((64, 36), deadline_s=60)
        wait(display.environment["DISPLAY"][1:])

    with killed_afterwards(show) as (owner, number):
        files = display_files(number)
        if xvfb_dies_first:
            next(each for each in owner.children() if each.name() == "Xvfb").kill()
    assert files and not files & display_files(number)


def test_a_desktop_that_an_engine_starts_for_itself_leaves_no_lock_or_socket(tmp_path):
    (driver := tmp_path / "driver.py").write_text(LAUNCHER)

    def launch(wait):
        link = WorkerLink(sys.executable, driver)
        link.call("start", "start", {}, 60)
        wait(link.call("start", "number", {}, 60))

    with killed_afterwards(launch) as (_, number):
        files = display_files(number)
    assert len(files) == 2 and not files & display_files(number)


def test_a_fork_that_outlives_the_owner_does_not_keep_its_engine_alive():
    def start_then_fork(wait):
        workspace = Workspace()
        engine = subprocess.Popen(["sleep", "600"], env=workspace.environment())
        watched = psutil.Process(engine.pid)
        if not os.fork():
            wait_until(lambda: not is_alive(watched), "the engine is gone", deadline_s=120)
            os._exit(0)
        wait(engine.pid)

    with killed_afterwards(start_then_fork) as (_, pid):
        engine = psutil.Process(pid)
    assert not is_alive(engine)


def test_a_schedulers_sigterm_to_every_process_still_lets_the_folder_go():
    def start(wait):
        workspace = Workspace()
        (companion,) = psutil.Process().children()
        wait_until(lambda: ignores_sigterm(companion), "the companion is ready")
        wait(workspace.folder)

    def ignores_sigterm(process):
        status = Path(f"/proc/{process.pid}/status").read_text()
        return int(status.split("SigIgn:")[1].split()[0], 16) >> (signal.SIGTERM - 1) & 1

    with killed_afterwards(start) as (owner, folder):
        for process in (*owner.children(), owner):
            process.terminate()
    assert not folder.exists()
