import pytest

from envwrappers.demos import record_episodes
from tests.policies.tuning.harness import save_tiny_vpt
from tests.policies.tuning.lamps import Lamps, Teacher


@pytest.fixture(scope="package")
def demos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lamps")
    record_episodes(Lamps, Teacher, range(12), folder)
    return folder


@pytest.fixture(scope="package")
def base(tmp_path_factory):
    return save_tiny_vpt(tmp_path_factory.mktemp("base"))
