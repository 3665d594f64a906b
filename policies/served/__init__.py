"""A policy on one machine, and the game on another.

Each WebSocket message is one of ``envwrappers.bridge.wire``'s, so nothing is unpickled. The server
greets with its ``protocol``, its ``max_message_bytes`` and its policy's ``identity``. It answers
each call with its results or an ``error``:

- ``{"call": "reset", "seed": ...}``
- ``{"call": "reset_rows", "rows": ...}``
- ``{"call": "act", "observations": [...], "prev_actions": ...}`` gets ``actions``, and ROCKET-2's
  ``inference``. An observation may leave out what is as in that row of the call before.
"""

from policies.served.client import ServedPolicy
from policies.served.server import PolicyServer, ServerSettings

__all__ = ["PolicyServer", "ServedPolicy", "ServerSettings"]
