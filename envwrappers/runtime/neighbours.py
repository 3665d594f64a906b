"""The modules that lie beside a user's file, and that it imports by their plain names.

Two copies of a project have modules of the same names, and Python keeps one module for each name.
So each folder's are put first while its file runs. What that cannot settle is refused.
"""

from __future__ import annotations

import ast
import contextlib
import os
import site
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_ROOT = Path(__file__).parents[2]
OURS = [_ROOT / package for package in ("benchmarks", "crossview", "envwrappers", "policies")]
LIBRARIES = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
_INSTALLED = tuple(f"{folder}{os.sep}" for folder in (*OURS, *LIBRARIES))

#: Each folder that has been let in, with the neighbours that its code imports inside functions.
_late_names: dict[Path, set[str]] = {}


class Neighbours(NamedTuple):
    """What a file imports from its folder, directly or not. ``files`` begins with the file."""

    files: list[Path]
    names: set[str]
    late_names: set[str]


def neighbours_of(file: Path) -> Neighbours:
    found = Neighbours([file], set(), set())
    for each in found.files:
        with contextlib.suppress(SyntaxError, ValueError):  # Running it will say where.
            for node in ast.walk(ast.parse(each.read_bytes())):
                for name in _imported_by(node):
                    if files := _files_of(file.parent, name):
                        found.files.extend(x for x in files if x not in found.files)
                        found.names.add(name)
                if isinstance(node, ast.FunctionDef):
                    found.late_names.update(*map(_imported_by, ast.walk(node)))
    found.late_names.intersection_update(found.names)
    return found


def allow_imports_from(folder: Path) -> None:
    """Put the folder after the installed modules, and before other users' folders."""
    others = [each for each in _late_names if each != folder]
    _late_names.setdefault(folder, set())
    homes = {name: _home_of(name) for name in [*sys.modules]}
    tops = {name.partition(".")[0] for name, home in homes.items() if home in others}
    for name in homes:
        if (top := name.partition(".")[0]) in tops and _files_of(folder, top):
            del sys.modules[name]
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    for other in map(str, others):
        if other in sys.path[1:]:  # The first is the running script's, and stays.
            sys.path.remove(other)
            sys.path.append(other)


def require_own_neighbours(file: Path) -> None:
    """Refuse a file that has run, if it or an earlier one could get another folder's module."""
    folder, found = file.parent, neighbours_of(file)
    rivals = [(name, _home_of(name)) for name in found.names]
    for home, late_names in _late_names.items():
        rivals += [(name, home) for name in late_names | found.late_names]
    for name, other in rivals:
        if other and other != folder and _files_of(other, name) and _files_of(folder, name):
            raise ImportError(
                f"{folder} and {other} both have a module called {name}, and Python would give "
                "both the same one. Rename one, or import it only at the top of each file."
            )
    _late_names[folder] |= found.late_names


def _home_of(name: str) -> Path | None:
    """Return the folder that a loaded module was imported from, unless it is installed."""
    file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
    if not isinstance(file, str) or file.startswith(_INSTALLED):
        return None
    depth = name.count(".") + file.endswith("__init__.py")
    return next(iter(Path(file).parents[depth:]), None)


def _imported_by(node: ast.AST) -> Iterator[str]:
    names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
    names += [node.module] if isinstance(node, ast.ImportFrom) and node.module else []
    return (name.partition(".")[0] for name in names)


def _files_of(folder: Path, name: str) -> list[Path]:
    if (place := folder / name) in OURS:
        return []
    return [x for x in (place.with_suffix(".py"), *sorted(place.rglob("*.py"))) if x.is_file()]
