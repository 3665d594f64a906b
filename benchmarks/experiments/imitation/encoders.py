"""What the comparison needs to know of the encoder behind its agents."""

from __future__ import annotations

from dataclasses import asdict, dataclass

import policies
from envwrappers.runtime.identity import identity_of
from policies.encoders import load_encoder


@dataclass(frozen=True)
class EncoderFacts:
    """An encoder, as it was when the run began.

    Attributes:
        identity: changes with the weights, the action head's included.
        latent_size: 1,024 in VPT 1x, and in no other released VPT.
    """

    source: str
    identity: str
    is_vpt: bool
    latent_size: int

    @classmethod
    def of(cls, source: str) -> EncoderFacts:
        encoder = load_encoder(source)
        if not isinstance(encoder, policies.VPTEncoder):
            return cls(source, encoder.identity, False, encoder.size)
        weights = policies.VPTPolicy.load(source).checkpoint_sha256
        identity = identity_of(weights, asdict(encoder.network.settings))
        return cls(source, identity, True, encoder.size)

    @property
    def is_vpt_1x(self) -> bool:
        return self.is_vpt and self.latent_size == 1024

    def require_unchanged(self) -> None:
        if self.of(self.source) != self:
            raise ValueError(f"{self.source} changed during the run. Run the command again.")
