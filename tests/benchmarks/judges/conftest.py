import pytest
import torch

from benchmarks.judges import MineCLIP
from tests.policies import tiny_mineclip


@pytest.fixture(scope="session")
def mineclip_tensors():
    return tiny_mineclip.tensors()


@pytest.fixture(scope="session")
def mineclip_file(tmp_path_factory, mineclip_tensors):
    file = tmp_path_factory.mktemp("mineclip") / "attn.pth"
    torch.save({"state_dict": mineclip_tensors}, file)
    return file


@pytest.fixture(scope="session")
def mineclip(mineclip_file):
    return MineCLIP.load(mineclip_file)
