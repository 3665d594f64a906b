"""The checkpoint that a fine-tuning starts from, and is held near."""

from __future__ import annotations

from envwrappers.runtime.identity import file_digest
from policies import checkpoints
from policies.rocket2.fusion import FusionVision
from policies.rocket2.loading import load_network
from policies.rocket2.network import Rocket2Network


def fusion_checkpoint(source: str) -> tuple[Rocket2Network, dict[str, str]]:
    """Return its network, and a setting that lets a run resume only from these very weights."""
    checkpoints.require_trained(path := checkpoints.locate(source))
    network, weights_file = load_network(path)
    if not isinstance(network.vision, FusionVision):
        raise ValueError(f"{source} is a pointer network. Start from the paper's, such as small.")
    return network, {"checkpoint_sha256": file_digest(weights_file)}
