"""Runs what a user names as ``my_file.py:Name``, and traces its mistakes to their lines.

Such a file runs code. So its name may come only from the user, never from a file or the page.
"""

from __future__ import annotations

import contextlib
import hashlib
import importlib.util
import inspect
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from envwrappers.errors import EngineCrashed, EngineUnavailable, SceneSkipped
from envwrappers.runtime.identity import file_digest, identity_of
from envwrappers.runtime.neighbours import (
    LIBRARIES,
    OURS,
    allow_imports_from,
    neighbours_of,
    require_own_neighbours,
)

_SOURCE = re.compile(r"(.+\.py)(?::([^/:]*))?", re.DOTALL)
_SEARCH_DEPTH = 5


class OwnCodeError(ValueError):
    """A mistake in a user's policy or task. The message names the file and the line."""


def names_code(source: object) -> bool:
    """Whether this is ``FILE.py:Name``, or ``FILE.py``. A folder of such a name is not."""
    is_named = isinstance(source, str | Path) and _SOURCE.fullmatch(str(source))
    return bool(is_named) and not Path(str(source)).expanduser().is_dir()


@dataclass(frozen=True)
class OwnCode:
    """A name in a file. It travels to a worker as it is, and the worker runs the file itself.

    Attributes:
        digest: of the file, and of the modules beside it that it imports.
    """

    file: Path
    name: str
    digest: str

    @classmethod
    def named(cls, source: str | Path) -> OwnCode:
        match = _SOURCE.fullmatch(str(source))
        assert match
        file = Path(match[1]).expanduser().absolute()
        if not file.is_file():
            raise OwnCodeError(f"There is no file {file}. Code loads only from a local path.")
        return cls(file, match[2] or "", sources_digest(file))

    def load(self) -> Any:
        module = self._module()
        if self.name not in vars(module):
            own = [x for x, y in vars(module).items() if _module_of(y) == module.__name__]
            offered = ", ".join(name for name in own if not name.startswith("_")) or "nothing"
            problem = f"has no {self.name!r}" if self.name else "needs a name after a colon"
            raise OwnCodeError(f"{self.file} {problem}. It defines {offered}.")
        return vars(module)[self.name]

    def _module(self) -> ModuleType:
        # Never the file's own name, which may be that of a library: random.py, or policies.py.
        name = f"crossview_own_{identity_of(self.file, self.digest)}"
        if name in sys.modules:
            return sys.modules[name]
        if sources_digest(self.file) != self.digest:
            raise OwnCodeError(f"{self.file} changed during the run, or differs between nodes.")
        allow_imports_from(self.file.parent)
        spec = importlib.util.spec_from_file_location(name, self.file)
        assert spec
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            with blaming(self.file):  # A cached .pyc would miss an edit within the same second.
                code = compile(self.file.read_bytes(), self.file, "exec", dont_inherit=True)
                exec(code, vars(module))
                require_own_neighbours(self.file)
        except BaseException:
            del sys.modules[name]
            raise
        return module


def sources_digest(file: Path) -> str:
    """Return what changes with a Python file, and with the modules beside it that it imports."""
    return identity_of([*map(file_digest, neighbours_of(file).files)])


def contents_digest(holder: Any, unpack: Callable[[Any], Any] = lambda value: value) -> str:
    """Return what changes with the numbers, words and arrays in an object's attributes.

    Its code may have read them from any file, so that code's own digest does not cover them.

    Args:
        unpack: turns a library's objects, such as networks, into arrays or lists of them.
    """

    def contents(value: Any, depth: int) -> Any:
        if isinstance(value := unpack(value), np.ndarray):
            return hashlib.sha256(value.tobytes()).hexdigest()
        if isinstance(value, int | float | str | Path | np.generic):
            return value
        if isinstance(value, set | frozenset):
            return sorted(map(repr, value))
        if not depth or inspect.ismodule(value):
            return None
        if isinstance(value, list | tuple):
            return [contents(part, depth - 1) for part in value]
        parts = value if isinstance(value, Mapping) else getattr(value, "__dict__", {})
        return [(str(name), contents(part, depth - 1)) for name, part in parts.items()]

    return identity_of(contents(holder, _SEARCH_DEPTH))


def data_beside(holder: Any, kinds: tuple[type, ...]) -> list[Any]:
    """Return the values of these kinds in an object's classes, and at the top of their files."""
    home = _definition_of(holder)[0]

    def is_own(module: Any) -> bool:
        return inspect.ismodule(module) and _is_own(Path(vars(module).get("__file__") or ""), home)

    classes = [x for x in type(holder).__mro__ if is_own(sys.modules.get(x.__module__))]
    modules = [sys.modules[each.__module__] for each in classes]
    for module in modules:
        modules += [x for x in vars(module).values() if is_own(x) and x not in modules]
    named = (item for each in (*classes, *modules) for item in vars(each).items())
    return [value for name, value in named if name[:2] != "__" and isinstance(value, kinds)]


@contextlib.contextmanager
def blaming(culprit: Any, *, only_own_lines: bool = False) -> Iterator[None]:
    """Turn an error into an ``OwnCodeError`` that names the last of the user's lines to run.

    Args:
        culprit: the user's file, class or function. If none of the user's lines ran, as when a
            result is refused, the error names the line that defines it.
        only_own_lines: in that case, leave the error as it is.
    """
    try:
        yield
    except (OwnCodeError, EngineCrashed, EngineUnavailable, SceneSkipped):
        raise
    except (Exception, SystemExit) as error:
        home, line = _definition_of(culprit)
        frames = traceback.extract_tb(error.__traceback__)
        ran = [(x.filename, x.lineno, x.line) for x in frames if _is_own(Path(x.filename), home)]
        cause = f"{type(error).__name__}: {error}"
        if isinstance(error, SyntaxError) and error.filename:
            ran.append((error.filename, error.lineno, (error.text or "").strip()))
            cause = f"{type(error).__name__}: {error.msg}"
        elif isinstance(error, SystemExit):
            cause += ". Put a script's own work under: if __name__ == '__main__'"
        if not ran and only_own_lines:
            raise
        if not ran:
            raise mistake_in(culprit, str(error)) from error
        file, line, text = ran[-1]
        raise OwnCodeError(f"{file}, line {line}: {cause}\n    {text}") from error


def mistake_in(culprit: Any, cause: str) -> OwnCodeError:
    """Return an error that names where a class or function is defined."""
    file, line = _definition_of(culprit)
    place = [str(file), *([f"line {line}"] if line else [])]
    place += [f"in {culprit.__qualname__}"] if hasattr(culprit, "__qualname__") else []
    return OwnCodeError(f"{', '.join(place)}: {cause}")


def _definition_of(culprit: Any) -> tuple[Path, int | None]:
    if isinstance(culprit, Path):
        return culprit, None
    if code := getattr(inspect.unwrap(culprit), "__code__", None):
        return Path(code.co_filename), code.co_firstlineno
    kind = culprit if isinstance(culprit, type) else type(culprit)
    try:
        return Path(inspect.getfile(kind)), inspect.getsourcelines(kind)[1]
    except (OSError, TypeError):  # Typed at a prompt.
        return Path("<input>"), None


def _is_own(file: Path, home: Path) -> bool:
    if any(map(file.is_relative_to, OURS)):
        return False
    is_beside = file.is_relative_to(home.parent) and not any(map(file.is_relative_to, LIBRARIES))
    return file == home or (file.is_absolute() and is_beside)


def _module_of(value: Any) -> str | None:
    return getattr(value, "__module__", None)
