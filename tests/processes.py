"""Helpers for tests that watch processes come and go."""

import contextlib
import time

import psutil


def wait_until(condition, what, deadline_s=60):
    give_up = time.monotonic() + deadline_s
    while not (result := condition()):
        assert time.monotonic() < give_up, f"gave up waiting until {what}"
        time.sleep(0.02)
    return result


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def wait_until_gone(processes):
    assert processes, "there was nothing to watch"
    wait_until(lambda: not any(map(is_alive, processes)), f"{processes} are gone")
