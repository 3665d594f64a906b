import gc
import os
import re
import shutil
import signal
from pathlib import Path

import pytest
from hypothesis import settings

from tests.faults import disk  # noqa: F401
from tests.scheduling import ByFileWithRealTimeTogether, is_heavy, starting_rank

ROOT = Path(__file__).parent.parent

# Tests run engines and workers beside torch, whose threads would only fight them for the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["HF_HUB_OFFLINE"] = "1"  # See tests/hub.py.

# A shell's background job ignores Ctrl-C, and so would every program that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keep the garbage collector from walking all that the tests import, again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(tryfirst=True)  # Before -m reads the marks.
def pytest_collection_modifyitems(items):
    for item in items:
        if is_heavy(item.nodeid, item.fixturenames):
            item.add_marker("heavy")
    items.sort(key=lambda item: starting_rank(item.nodeid))


def pytest_xdist_make_scheduler(config, log):
    return ByFileWithRealTimeTogether(config, log) if config.option.dist == "loadfile" else None


def pytest_runtest_setup(item):
    """Skip the tests of Minetest and the desktop without their programs, except in CI."""
    if not os.environ.get("CI") and re.search("minetest|desktop", item.nodeid):
        for program in ("Xvfb", "minetest"):
            if not shutil.which(program, path=f"{os.environ['PATH']}:/usr/games"):
                pytest.skip(f"{program} is not installed; see scripts/install-minetest.sh.")


@pytest.fixture(autouse=True)
def private_settings(tmp_path_factory, monkeypatch):
    """Keep the interpreters that a developer has had remembered out of the tests."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
    # With new settings each time, every ViZDoom would leave PulseAudio a new folder in /tmp.
    monkeypatch.setenv("PULSE_RUNTIME_PATH", str(tmp_path_factory.getbasetemp() / "pulse"))


@pytest.fixture(scope="session")
def golden():
    reference = os.environ.get("CROSSVIEW_REFERENCE")
    if not reference:
        pytest.skip("Set CROSSVIEW_REFERENCE to the folder that holds golden/.")
    return Path(reference) / "golden"


def _python_of(environment):
    python = ROOT / environment / "bin/python"
    if not python.exists():
        pytest.skip(f"There is no {environment}; `make test-all` builds it.")
    return python


@pytest.fixture(scope="session")
def engines_python():
    """The Python that has an old numpy and the engines' own Python layers."""
    return _python_of(".venv-engines")


@pytest.fixture(scope="session")
def oldest_python():
    """Python 3.8 with numpy alone."""
    return _python_of(".venv-oldest")
