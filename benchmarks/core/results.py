"""Writes and reads the benchmarks' JSON files, and describes the machine that measured them."""

from __future__ import annotations

import base64
import functools
import json
import os
import platform
from collections.abc import Mapping
from dataclasses import asdict, is_dataclass
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

import cpuinfo
import numpy as np
import pydantic

from envwrappers.runtime.addresses import without_tokens
from envwrappers.runtime.files import write_atomically
from envwrappers.runtime.outputs import owning, set_aside

FORMAT_VERSION = 1

_Kind = TypeVar("_Kind")

_PACKAGES = ("crossview", "gymnasium", "vizdoom", "torch", "numpy", "opencv-python-headless")


def write_results(file: Path, results: Mapping[str, Any], *, keep_earlier: bool = True) -> None:
    """Write a run's results, with the machine that it ran on.

    Args:
        keep_earlier: move a file of that name into ``earlier/``. A run that writes its results
            as they grow asks for that only the first time.
    """
    with owning(file.parent, wait=True):
        if keep_earlier:
            set_aside(file.parent, [file.name])
        write_json(file, {"system": describe_system(), **results})


def write_json(file: Path, content: Mapping[str, Any]) -> None:
    """Replace a file in one move, with the content under its format version."""
    write_atomically(file, encode(content, indent=1))


def read_json(file: Path, kind: type[_Kind], advice: str) -> _Kind:
    """Return what ``write_json`` wrote, as that class. ``advice`` ends the message of a fault."""
    try:
        saved = json.loads(file.read_bytes())
        if (version := saved["format_version"]) != FORMAT_VERSION:
            raise ValueError(f"its format version is {version!r}, not {FORMAT_VERSION}")
        return pydantic.TypeAdapter(kind).validate_python(saved)
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"Cannot read {file}: {error}. {advice}") from error


def encode(content: Mapping[str, Any], indent: int | None = None) -> bytes:
    """Return versioned JSON. Dataclasses become objects, bytes base64, and paths text.

    >>> encode({"out": Path("runs"), "clip": b"webp"})
    b'{"format_version": 1, "out": "runs", "clip": "d2VicA=="}'
    """
    versioned = {"format_version": FORMAT_VERSION, **content}
    return without_tokens(json.dumps(versioned, indent=indent, default=_plain)).encode()


def _plain(value: Any) -> Any:
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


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
