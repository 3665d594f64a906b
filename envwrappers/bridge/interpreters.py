"""Which Python runs an engine, and whether the engine is installed in it."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from envwrappers.diagnosis import Finding
from envwrappers.runtime.bounded import parse_object, read_text
from envwrappers.runtime.files import write_atomically

SETTINGS_FORMAT_VERSION = 1
MAX_SETTINGS_BYTES = 1_000_000
_OLDEST_PYTHON = [3, 8]
_PROBE_DEADLINE_S = 20
# Finds the modules without importing them, since an import can take minutes, prompt or download.
_PROBE = """
import json, sys
del sys.path[0]
try:
    from importlib.util import find_spec
except ImportError:
    find_spec = lambda name: None
print(json.dumps([sys.version_info[:3], [name for name in sys.argv[1:] if not find_spec(name)]]))
"""
_LOCATE = """
import sys
del sys.path[0]
from importlib.util import find_spec
print(find_spec(sys.argv[1]).submodule_search_locations[0])
"""


@dataclass(frozen=True)
class EnginePackage:
    """An engine's Python package.

    Attributes:
        engine: the short name that commands take, such as ``"minerl"``.
        module: its top-level module.
        install: the commands that install it, one per line.
    """

    engine: str
    module: str
    install: str

    def python(self, given: str | Path | None = None) -> str:
        """Return the Python that is given, else the remembered one, else the current one."""
        chosen = given or remembered_pythons().get(self.engine) or sys.executable
        return interpreter_path(chosen)

    def diagnose(self, given: str | Path | None = None) -> list[Finding]:
        python = self.python(given)
        point_at_it = f"crossview use {self.engine} PATH/TO/ITS/python"
        try:
            version, missing = json.loads(_ask(python, _PROBE, self.module, "numpy"))
        except (OSError, ValueError, IndexError, subprocess.SubprocessError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is not a working Python"
            return [Finding("interpreter", False, f"{python}: {cause}", point_at_it)]
        described = f"{python}, Python {'.'.join(map(str, version))}"
        state = f"{' and '.join(missing)} not installed" if missing else f"{self.module} installed"
        return [
            Finding(
                "interpreter", version >= _OLDEST_PYTHON, described, f"Use 3.8+: {point_at_it}"
            ),
            Finding("package", not missing, f"{state} in {python}", self.install),
        ]

    def folder(self, python: str) -> Path:
        """Return where the package lies in a Python that has it."""
        return Path(os.fsdecode(_ask(python, _LOCATE, self.module)))


def _ask(python: str, script: str, *arguments: str) -> bytes:
    """Return the last line that a script prints in an engine's Python."""
    said = subprocess.run(
        [python, "-c", script, *arguments],
        stdin=subprocess.DEVNULL,
        cwd=tempfile.gettempdir(),  # The worker does not run in the caller's folder either.
        env=engine_environment(python, os.environ),
        capture_output=True,
        check=True,
        timeout=_PROBE_DEADLINE_S,
    )
    return said.stdout.splitlines()[-1]


def engine_environment(python: str, ours: Mapping[str, str]) -> dict[str, str]:
    """Return the environment variables for an engine's Python."""
    environment = {name: value for name, value in ours.items() if name != "PYTHONHOME"}
    # The engine's own tools, such as a Java from conda, lie beside its Python.
    environment["PATH"] = os.pathsep.join([str(Path(python).parent), ours.get("PATH", os.defpath)])
    return environment


def interpreter_path(python: str | Path) -> str:
    """Return the absolute path of a Python given as a path, a command or an environment folder.

    Links stay unresolved: following one would leave its virtual environment.
    """
    path = Path(python).expanduser()
    if path.is_dir():
        path = path / "bin" / "python"
    elif not path.exists() and os.sep not in str(python):
        path = Path(shutil.which(python) or path)
    return str(path.absolute())


def settings_file() -> Path:
    return platformdirs.user_config_path("crossview") / "engines.json"


def remembered_pythons() -> dict[str, str]:
    """Return the Python that is remembered for each engine."""
    file = settings_file()
    if not file.exists():
        return {}
    try:
        settings = parse_object(read_text(file, MAX_SETTINGS_BYTES))
        if settings["format_version"] != SETTINGS_FORMAT_VERSION:
            raise ValueError(f"this crossview reads format version {SETTINGS_FORMAT_VERSION}")
        return {engine: os.fspath(python) for engine, python in settings["pythons"].items()}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"Cannot read {file}: {error!r}. Mend it or delete it.") from error


def remember_python(engine: str, python: str | Path | None) -> None:
    """Use this Python for an engine from now on; ``None`` forgets it."""
    pythons = remembered_pythons()
    pythons.pop(engine, None)
    if python is not None:
        pythons[engine] = interpreter_path(python)
    settings = {"format_version": SETTINGS_FORMAT_VERSION, "pythons": pythons}
    settings_file().parent.mkdir(parents=True, exist_ok=True)
    write_atomically(settings_file(), json.dumps(settings, indent=2).encode())
