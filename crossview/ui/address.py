"""Where the page is served."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Address:
    port: int = 8765
    """0 takes any free port."""
    host: str = "127.0.0.1"
    """The address to listen on. The link is not encrypted, so prefer an SSH tunnel to another."""
    allow_host: tuple[str, ...] = ()
    """More names that browsers reach this machine by, besides --host and localhost."""
