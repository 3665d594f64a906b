"""Kills commands midway, and fills the disk under them."""

import contextlib
import multiprocessing
import os
import signal
import subprocess

import psutil
import pytest

from tests.processes import is_alive, wait_until

_DISK_BYTES = 256 * 2**20
_SLOW_TO_IMPORT = ["torch._dynamo", "scipy.stats", "pytest", "policies", "envwrappers.doom"]


def kill_midway(main, arguments, is_midway):
    """Run ``main(arguments)`` in a process, and send SIGKILL to it alone once ``is_midway()``.

    Returns when all that it started has ended too.
    """
    # The server imports torch once for all of a worker's tests.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_SLOW_TO_IMPORT)
    command = context.Process(target=_run, args=(main, arguments, dict(os.environ)))
    command.start()
    try:
        wait_until(lambda: is_midway() or not command.is_alive(), "it is midway", deadline_s=240)
        started = psutil.Process(command.pid).children(recursive=True)
    finally:
        command.kill()
        command.join()
    assert command.exitcode == -signal.SIGKILL, "the command ended before it was killed"
    wait_until(lambda: not any(map(is_alive, started)), f"{started} are gone")


def _run(main, arguments, environment):
    os.environ.update(environment)
    main([str(argument) for argument in arguments])


class Disk:
    """A small file system of its own, at ``folder``."""

    def __init__(self, folder):
        self.folder = folder / "files"
        self.folder.mkdir()
        self._ballast = folder / "ballast"

    @contextlib.contextmanager
    def with_room_for(self, free_bytes):
        """Leave only this much space, in pages of 4 KiB, for the length of the block."""
        space = os.statvfs(self.folder)
        with self._ballast.open("wb") as ballast:
            os.posix_fallocate(ballast.fileno(), 0, space.f_bavail * space.f_frsize - free_bytes)
        try:
            yield
        finally:
            self._ballast.unlink()


@pytest.fixture
def disk(tmp_path_factory):
    """A disk that really fills up, for this process and for any other."""
    folder = tmp_path_factory.mktemp("disk")
    if os.geteuid() != 0:
        pytest.skip("Only root can mount a small disk. `unshare -rm make test` makes you one.")
    subprocess.run(
        ["mount", "-t", "tmpfs", "-o", f"size={_DISK_BYTES}", "tmpfs", folder], check=True
    )
    try:
        yield Disk(folder)
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)
