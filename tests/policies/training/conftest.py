import functools

import pytest

from tests.policies.training.trainings import write_data


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    return write_data(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="session")
def unbroken(data, tmp_path_factory):
    """Gives a training's finished run: by one process, in float32, on the CPU."""

    @functools.cache
    def run_of(training):
        training(data, out := tmp_path_factory.mktemp(training.__name__))
        return out

    return run_of
