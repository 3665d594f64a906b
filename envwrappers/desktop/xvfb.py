"""A private X display that needs no screen."""

from __future__ import annotations

import os
import secrets
import select
import socket
import struct
import subprocess
from pathlib import Path

from envwrappers.errors import EngineCrashed
from envwrappers.runtime.reaper import Workspace

_FAMILY_LOCAL = 256
_SOCKETS = Path("/tmp/.X11-unix")


class VirtualDisplay:
    """An Xvfb and the programs on it. None survives ``close``, or the end of this process.

    It has no TCP port, and admits only clients that can read the workspace's cookie.

    Attributes:
        environment: the variables that a client of the display needs, after ``start``.
    """

    def __init__(self) -> None:
        self.workspace = Workspace()
        self.environment = self.workspace.environment()
        self._programs: list[subprocess.Popen[bytes]] = []

    def start(self, size: tuple[int, int], deadline_s: float) -> None:
        authority = self.workspace.folder / "Xauthority"
        authority.write_bytes(_authority_entry())
        reader, writer = os.pipe()
        command = ["Xvfb", "-displayfd", str(writer), "-screen", "0", "{}x{}x24".format(*size)]
        command += ["-dpi", "96", "-nolisten", "tcp", "-noreset", "-auth", str(authority)]
        # With -displayfd it makes no lock file, so the socket is all that it can leave.
        with os.fdopen(reader) as announcements, self.workspace.starting(_SOCKETS, "X*") as made:
            with os.fdopen(writer, "w"):
                self.run(command, pass_fds=(writer,))
            announced = select.select([announcements], [], [], deadline_s)[0]
            number = announcements.readline().strip() if announced else ""
            if not number:
                log = self.workspace.log_tail()
                raise EngineCrashed("start", "Xvfb did not open a display", log)
            made.append(f"X{number}")
        self.environment |= {"DISPLAY": f":{number}", "XAUTHORITY": str(authority)}

    def run(self, command: list[str], pass_fds: tuple[int, ...] = ()) -> subprocess.Popen[bytes]:
        """Start a program that prints to the workspace's log."""
        with self.workspace.log_file.open("ab") as log:
            program = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.workspace.folder,
                env=self.environment,
                pass_fds=pass_fds,
                start_new_session=True,
            )
        self._programs.append(program)
        return program

    def close(self) -> None:
        self.workspace.close()
        for program in self._programs:
            program.kill()
            program.wait()


def _authority_entry() -> bytes:
    """Return an Xauthority record with a new cookie, for any display number of this host."""
    fields = (socket.gethostname().encode(), b"", b"MIT-MAGIC-COOKIE-1", secrets.token_bytes(16))
    counted = (struct.pack(">H", len(field)) + field for field in fields)
    return struct.pack(">H", _FAMILY_LOCAL) + b"".join(counted)
