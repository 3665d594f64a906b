"""Opens the port that a command's ``--host`` and ``--port`` name."""

from __future__ import annotations

import errno
import socket

LOOPBACK_NAMES = ("127.0.0.1", "localhost", "::1")

_ALL_INTERFACES = ("0.0.0.0", "::")


def listen(host: str, port: int, command: str) -> socket.socket:
    if not 0 <= port < 2**16:
        raise ValueError(f"--port is from 0 to 65535, not {port}.")
    if not host:
        raise ValueError("--host is an address of this machine, such as 127.0.0.1.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise ValueError(
                f"Port {port} is in use, perhaps by another {command}. Stop that, "
                "choose another with --port, or give --port 0 for any free one."
            ) from None
        raise ValueError(f"Cannot listen on --host {host} --port {port}: {error}") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Connections inherit it.
    return listener


def name_of(host: str) -> str:
    """Return what others call the machine that listens on ``host``."""
    return socket.gethostname() if host in _ALL_INTERFACES else host


def name_in_links(host: str) -> str:
    """Return that name as a link spells it.

    >>> name_in_links("::1"), name_in_links("gpu.lab")
    ('[::1]', 'gpu.lab')
    """
    name = name_of(host)
    return f"[{name}]" if ":" in name else name


def how_to_reach(host: str, port: int) -> str:
    if host not in LOOPBACK_NAMES:
        return "Other machines can reach this address, and nothing is encrypted."
    tunnel = f"ssh -N -L {port}:localhost:{port} {socket.gethostname()}"
    return f"From another machine, first run there: {tunnel}"
