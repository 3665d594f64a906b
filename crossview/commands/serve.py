"""``crossview serve``."""

from __future__ import annotations

import contextlib
import signal

import tyro

from benchmarks.core.players import player_identity
from crossview.playing import Player
from envwrappers.runtime.identity import identity_of
from envwrappers.runtime.listening import how_to_reach
from policies import Policy
from policies.served import PolicyServer, ServerSettings


def serve(
    policy: tyro.conf.Positional[str],
    policy_options: tuple[str, ...] = (),
    settings: tyro.conf.OmitArgPrefixes[ServerSettings] = ServerSettings(),  # noqa: B008
) -> None:
    """Serve a policy to games elsewhere, at an address that works wherever a policy is named.

    Args:
        policy: Any that crossview run takes, but the teacher.
        policy_options: Options for loading the policy, each NAME=VALUE: device=cuda temperature=0
    """

    def load() -> Policy:
        if (loaded := Player(policy, policy_options).load()) is None:
            raise ValueError("The teacher reads its game's insides, so it cannot be served.")
        return loaded

    def identity(loaded: Policy) -> str:
        return identity_of(player_identity(policy, loaded), sorted(policy_options))

    with PolicyServer(load, settings, identity) as server, contextlib.suppress(KeyboardInterrupt):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        print(f"Serving {policy} at {server.address}")
        print(how_to_reach(settings.host, server.port))
        print("Ctrl-C stops.", flush=True)
        signal.pause()
