import pytest

from tests.envwrappers.minerl.harness import maker
from tests.envwrappers.minerl.malmo import serving

collect_ignore = ["patches"]  # They run in the engine's Python.


@pytest.fixture(scope="module")
def shared_server():
    with serving() as server:
        yield server


@pytest.fixture
def server(shared_server):
    shared_server.mend()
    return shared_server


@pytest.fixture(scope="module")
def make_env(tmp_path_factory, engines_python, shared_server):
    return maker(tmp_path_factory.mktemp("engine"), engines_python, shared_server)
