"""Says when a stored result may be used again: when all that shaped it has the same content.

Names, sizes and dates decide nothing. Key a result by ``identity_of`` its settings, the
``file_digest`` of each input, and the ``code_digest`` of what computed it.
"""

from __future__ import annotations

import functools
import hashlib
import importlib.util
import inspect
import json
import time
from pathlib import Path
from typing import Any

# File systems round a file's time of change, FAT to two seconds, so a newer file may yet change
# unseen.
_SETTLED_AFTER_NS = 3_000_000_000


def identity_of(*values: Any) -> str:
    """Return a short name that changes whenever any of these does.

    >>> identity_of({"a": 1, "b": 2}) == identity_of({"b": 2, "a": 1}) != identity_of({"a": 1})
    True
    """
    text = json.dumps(values, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def file_digest(file: Path) -> str:
    """Return the SHA-256 of every byte. A process reads a file again only once it was touched."""
    status = file.stat()
    if time.time_ns() - status.st_ctime_ns < _SETTLED_AFTER_NS:
        return _sha256(file)
    # Unlike the time of modification, that of change cannot be set back.
    stamp = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return _remembered_sha256(file.absolute(), stamp)


def path_digest(path: Path) -> str:
    """Return a file's digest, or one of the names and contents of a folder's files.

    Hidden files and Python's compiled ones do not count, and nor does where the folder is.
    """
    if not path.is_dir():
        return file_digest(path)
    names = (file.relative_to(path) for file in path.rglob("*") if file.is_file())
    return identity_of(
        {
            name.as_posix(): file_digest(path / name)
            for name in names
            if not any(part.startswith(".") or part == "__pycache__" for part in name.parts)
        }
    )


@functools.cache  # A process goes on running the code that it started with.
def code_digest(*modules: str) -> str:
    """Return a digest of these modules, or of whole packages with their data files."""
    digests = []
    for name in modules:
        if (spec := importlib.util.find_spec(name)) is None:
            raise ValueError(f"There is no module {name!r}.")
        places = spec.submodule_search_locations or [str(spec.origin)]
        digests.append([path_digest(Path(place)) for place in places])
    return identity_of(*digests)


def class_digest(cls: type) -> str:
    """Return a digest of the files that define a class and its bases, wherever they are."""
    modules = filter(None, map(inspect.getmodule, cls.__mro__))
    files = [Path(file) for module in modules if (file := getattr(module, "__file__", None))]
    return identity_of([file_digest(file) for file in files if file.is_file()])


def _sha256(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@functools.lru_cache(maxsize=2**16)
def _remembered_sha256(file: Path, stamp: tuple[int, ...]) -> str:
    return _sha256(file)
