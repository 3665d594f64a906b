"""MineStudio's real Python layer against a loopback server."""

import contextlib
import functools

import gymnasium as gym

import envwrappers  # noqa: F401
from tests.envwrappers.minerl.harness import patched_python, write_script
from tests.envwrappers.minerl.malmo import serving


def maker(folder, engines_python, server):
    jar = folder / "game/engine/build/libs/mcprec-6.13.jar"
    jar.parent.mkdir(parents=True, exist_ok=True)
    jar.touch()
    write_script(folder / "bin/xvfb-run", "exit 1")
    return functools.partial(
        gym.make,
        "CrossView-MineStudio-v0",
        python=patched_python(folder, engines_python, server),
        game_folder=folder / "game",
    )


@contextlib.contextmanager
def running(tmp_path, engines_python):
    """Yield ``make_env(**options)``."""
    with serving() as server:
        yield maker(tmp_path / "minestudio", engines_python, server)
