from dataclasses import replace

import pytest

from benchmarks.experiments.imitation.settings import PROTOCOLS
from tests.policies.tuning.harness import save_tiny_vpt


@pytest.fixture(scope="package")
def encoder(tmp_path_factory):
    return str(save_tiny_vpt(tmp_path_factory.mktemp("encoder") / "tiny"))


@pytest.fixture(scope="package", autouse=True)
def short_rollouts():
    """GAIL plays whole rollouts, and the usual ones take several engines and hundreds of steps."""
    with pytest.MonkeyPatch.context() as patch:
        for engine, protocol in PROTOCOLS.items():
            options = {"envs": 1, "rollout_steps": 8, "batch_size": 8, "cloning_updates": 2}
            patch.setitem(PROTOCOLS, engine, replace(protocol, gail_options=options))
        yield
