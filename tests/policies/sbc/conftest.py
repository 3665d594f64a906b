import shutil
from dataclasses import replace

import pytest

from policies import VPTEncoder
from policies.sbc import store
from policies.vpt.loading import save_network
from tests.policies.sbc.harness import LENGTHS, frames_of, write_demo
from tests.policies.vpt import tiny


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoder")
    save_network(tiny.network(replace(tiny.SETTINGS, image_size=(20, 9))), folder)
    return VPTEncoder.load(folder)


@pytest.fixture(scope="session")
def original_demos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demos")
    for name in LENGTHS:
        write_demo(folder / name, frames_of(name))
    return folder


@pytest.fixture
def demos(original_demos, tmp_path):
    return shutil.copytree(original_demos, tmp_path / "demos")


@pytest.fixture
def encoded(monkeypatch):
    """The names of the demonstrations that went through the encoder."""
    names, encode_demo = [], store.encode_demo

    def noting(demo, *others):
        names.append(demo.name)
        return encode_demo(demo, *others)

    monkeypatch.setattr(store, "encode_demo", noting)
    return names
