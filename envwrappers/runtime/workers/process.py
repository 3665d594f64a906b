"""One worker process. It ends when its owner does, and the reaper then ends its engine.

The standard pools will not do: they never notice a stopped worker, and wait for ever on one that
is killed in the middle of its answer.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import select
import signal
import socket
import subprocess
import sys
import threading

import psutil

from envwrappers.runtime.progress import forgo_bars
from envwrappers.runtime.workers.messages import RequestHandler

PATIENCE_S = 300.0
_SECONDS_BETWEEN_HEARTBEATS = 0.5
# The path goes in the arguments, since an engine's own interpreter would inherit PYTHONPATH.
_PROGRAM = (
    "import sys; channel, *sys.path[:] = sys.argv[1:]; "
    "from envwrappers.runtime.workers.process import serve; serve(int(channel))"
)


def own_workers() -> list[psutil.Process]:
    """Return the live workers that this process has started."""
    found = []
    for child in psutil.Process().children():
        with contextlib.suppress(psutil.Error):
            if _PROGRAM in child.cmdline():
                found.append(child)
    return found


class WorkerLost(RuntimeError):
    """A worker died, fell silent or could not be started."""


class WorkerProcess:
    """Answers one request at a time. ``kill`` may come from another thread than ``ask``."""

    def __init__(self, threads: int, patience_s: float) -> None:
        self._patience_s = patience_s
        self._channel, theirs = socket.socketpair()
        self._channel.settimeout(patience_s)
        limits = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(threads))
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _PROGRAM, str(theirs.fileno()), *sys.path],
                stdin=subprocess.PIPE,  # It closes when we end, however we end.
                pass_fds=[theirs.fileno()],
                env=os.environ | limits,
                start_new_session=True,  # The owner reports Ctrl-C, once.
            )
        self._answers = self._channel.makefile("rb")

    def ask(self, request: bytes) -> bytes:
        try:
            self._channel.sendall(pickle.dumps(request))
            while not (answer := pickle.load(self._answers)):
                pass  # A heartbeat.
        except TimeoutError:
            raise WorkerLost(f"it was silent for {self._patience_s:g} s") from None
        except (OSError, EOFError, pickle.UnpicklingError):
            raise WorkerLost(self._cause_of_death()) from None
        return answer

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self.kill()
        self._process.communicate()
        self._answers.close()
        self._channel.close()

    def _cause_of_death(self) -> str:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(self._patience_s)
        status = self._process.returncode
        if status == -signal.SIGKILL:
            return "it was killed, perhaps for want of memory"
        if status and status < 0:
            return f"it died of a signal ({signal.strsignal(-status)})"
        return f"it exited with status {status}"


def serve(descriptor: int) -> None:
    channel, sending, handler = socket.socket(fileno=descriptor), threading.Lock(), RequestHandler()
    channel.set_inheritable(False)  # An engine that held it open would hide our death.
    forgo_bars()

    def send(answer: bytes) -> None:
        with sending:
            channel.sendall(pickle.dumps(answer))

    def beat_while_the_owner_lives() -> None:
        with contextlib.suppress(OSError):
            while not select.select([sys.stdin], [], [], _SECONDS_BETWEEN_HEARTBEATS)[0]:
                send(b"")
        os._exit(0)

    threading.Thread(target=beat_while_the_owner_lives, daemon=True).start()
    with contextlib.suppress(EOFError, ConnectionError), channel.makefile("rb") as requests:
        while True:
            send(handler.answer(pickle.load(requests)))
