import pytest

from tests.envwrappers.minerl.conftest import server, shared_server
from tests.envwrappers.minestudio.harness import maker

__all__ = ["server", "shared_server"]  # Both engines talk to the same loopback game.


@pytest.fixture(scope="module")
def make_env(tmp_path_factory, engines_python, shared_server):
    return maker(tmp_path_factory.mktemp("engine"), engines_python, shared_server)
