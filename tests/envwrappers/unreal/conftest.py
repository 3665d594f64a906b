import pytest

from tests.envwrappers.unreal.harness import loopback_game

# These import packages that only the engines' environment has.
collect_ignore = ["stand_ins"]


@pytest.fixture(scope="module")
def shared_game(tmp_path_factory, engines_python):
    with loopback_game(tmp_path_factory.mktemp("unreal"), engines_python) as game:
        yield game


@pytest.fixture
def game(shared_game):
    shared_game.server.forget()
    return shared_game


@pytest.fixture
def server(game):
    return game.server


@pytest.fixture
def env(shared_env, server):
    shared_env.reset(seed=0)
    server.commands.clear()
    return shared_env
