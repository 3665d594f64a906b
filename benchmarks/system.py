"""Describes the machine and the packages that a measurement was made with."""

from __future__ import annotations

import functools
import os
import platform
from importlib import metadata
from typing import Any

import cpuinfo

_PACKAGES = ("crossview", "gymnasium", "vizdoom", "torch", "numpy", "opencv-python-headless")


def describe_system() -> dict[str, Any]:
    installed = {each.name: each.version for each in metadata.distributions()}
    return {
        "platform": platform.platform(),
        "cpus": os.cpu_count(),
        "python": platform.python_version(),
        **{name: installed.get(name) for name in _PACKAGES},
    }


@functools.cache  # Asking takes a second.
def describe_processor() -> dict[str, Any]:
    """Return the processor's ``name`` and its instruction ``flags``."""
    found = cpuinfo.get_cpu_info()
    return {"name": found.get("brand_raw", platform.machine()), "flags": found.get("flags", [])}
