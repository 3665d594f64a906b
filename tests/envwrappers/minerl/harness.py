"""MineRL's Python layer, as MineStudio's wheel holds it, against a loopback server."""

import contextlib
import functools
import shlex
from pathlib import Path

import gymnasium as gym

import envwrappers  # noqa: F401
from tests.envwrappers.minerl.malmo import serving

PATCHES = Path(__file__).with_name("patches")


def write_script(file, body):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"#!/bin/sh\n{body}\n")
    file.chmod(0o755)
    return file


def patched_python(folder, engines_python, server, **variables):
    """Return a Python whose MineRL talks to the server, with a Java 8 in name beside it."""
    variables = {
        "PYTHONPATH": PATCHES,
        "MALMO_TEST_PORT": server.port,
        "MINESTUDIO_DIR": folder / "game",
        "OPENBLAS_NUM_THREADS": 1,
        "DISPLAY": "never-opened",
        **variables,
    }
    settings = shlex.join(f"{name}={value}" for name, value in variables.items())
    write_script(folder / "bin/java", "echo 'openjdk version \"1.8.0_412\"' >&2")
    python = shlex.quote(str(engines_python))
    return write_script(folder / "bin/python", f'exec env {settings} {python} "$@"')


def maker(folder, engines_python, server, **variables):
    python = patched_python(folder, engines_python, server, **variables)
    return functools.partial(gym.make, "CrossView-MineRL-v0", python=python)


@contextlib.contextmanager
def running(tmp_path, engines_python):
    """Yield ``make_env(**options)``."""
    with serving() as server:
        yield maker(tmp_path / "minerl", engines_python, server)
