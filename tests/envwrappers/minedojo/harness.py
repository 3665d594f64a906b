"""Wires CrossView-MineDojo-v0, through MineDojo's real Python layer, to the loopback game."""

import contextlib
import functools
import shlex
import shutil
import tempfile
from pathlib import Path

import gymnasium as gym

import envwrappers  # noqa: F401
from tests.envwrappers.minedojo.game import serving

# What MineDojo's launch script starts when there is no display. It only points at the server.
XVFB_RUN = """\
echo "$$ $PWD" > "$LAUNCH_RECORD"
echo "***** Start MalmoEnvServer on port $GAME_PORT"
echo "CLIENT enter state: DORMANT"
exec sleep 600
"""
# For what one start of the engine's Python leaves to the next. It lasts as long as this process.
_SHARED = tempfile.TemporaryDirectory()


def write_script(file, text):
    file.write_text(f"#!/bin/sh\n{text}\n")
    file.chmod(0o755)


def write_interpreter(folder, engines_python, game):
    """Return a Python that reaches the game, with what passes for Java and Xvfb beside it."""
    folder.mkdir()
    shutil.copy(Path(__file__).with_name("engine_patches.py"), folder / "sitecustomize.py")
    write_script(folder / "java", "echo 'openjdk version \"1.8.0_392\"' >&2")
    write_script(folder / "xvfb-run", XVFB_RUN)
    words = [
        *("-u", "DISPLAY", "-u", "JAVA_HOME"),
        f"PYTHONPATH={folder}",
        f"TASK_CATALOGUE={_SHARED.name}/catalogue.pickle",
        f"GAME_PORT={game.port}",
        f"LAUNCH_RECORD={folder / 'launch.txt'}",
        str(engines_python),
    ]
    write_script(folder / "python", f'exec env {shlex.join(words)} "$@"')
    return folder / "python"


@contextlib.contextmanager
def running(tmp_path, engines_python):
    with serving() as game:
        python = write_interpreter(tmp_path / "minedojo-bin", engines_python, game)
        yield functools.partial(gym.make, "CrossView-MineDojo-v0", python=str(python))
