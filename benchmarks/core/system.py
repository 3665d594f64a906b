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
    return {
        "platform": platform.platform(),
        "cpus": os.cpu_count(),
        "python": platform.python_version(),
        **package_versions(),
    }


@functools.cache
def package_versions() -> dict[str, str | None]:
    return {name: _version_of(name) for name in _PACKAGES}


def _version_of(package: str) -> str | None:
    return next((each.version for each in metadata.distributions(name=package)), None)


@functools.cache  # Asking takes a second.
def describe_processor() -> dict[str, Any]:
    """Return the processor's ``name`` and its instruction ``flags``."""
    found = cpuinfo.get_cpu_info()
    return {"name": found.get("brand_raw", platform.machine()), "flags": found.get("flags", [])}
