"""The Doom levels on offer: ViZDoom's own, the command's, and those dropped on the page."""

from __future__ import annotations

import io
import tempfile
import threading
import zipfile
from pathlib import Path, PurePath

from crossview.ui.folders import Folders, file_name
from envwrappers.doom.configs import map_names, stock_scenarios
from envwrappers.doom.levels.level import LEVEL_TASKS
from envwrappers.runtime.files import write_atomically
from envwrappers.runtime.outputs import numbered

#: What ``task=`` takes beside a scenario. The empty one is the scenario's own game.
TASKS_IN_A_LEVEL = (*sorted(LEVEL_TASKS), "")
MAX_UNPACKED_BYTES = 1_000_000_000

# A config is never taken, since it can name any other file of the machine.
_FIRST_BYTES = {".wad": (b"IWAD", b"PWAD"), ".pk3": (b"PK\x03\x04",)}


class Levels:
    """The page picks a level by name, and never gives a path."""

    def __init__(self, folders: Folders, flagged: str = "") -> None:
        self._folders = folders
        self._lock = threading.Lock()
        self._flagged = {flagged: flagged} if flagged else {}

    def scenarios(self) -> dict[str, str]:
        """Return what ``scenario=`` takes, by its name in the menu."""
        files = sorted(
            x for suffix in _FIRST_BYTES for x in self._folders.levels.glob(f"*{suffix}")
        )
        dropped = {file.name: str(file) for file in files if self._folders.hold(file)}
        return {name: name for name in stock_scenarios()} | dropped | self._flagged

    def scenario(self, name: str) -> str:
        if (scenario := self.scenarios().get(name)) is None:
            raise ValueError(f"There is no level {name!r} here. Drop its WAD or PK3 on the page.")
        return scenario

    def maps(self, name: str) -> list[str]:
        return map_names(self.scenario(name)) if name else []

    def add(self, name: str, content: bytes) -> str:
        """Keep a WAD or PK3 that has a map, and return its name. It never replaces another."""
        suffix = PurePath(name).suffix.lower()
        if not content.startswith(_FIRST_BYTES.get(suffix, ())):
            raise ValueError(
                f"{name} is not a WAD or a PK3. To play a config, start with: "
                "crossview ui --env-options scenario=FILE"
            )
        wanted = self._folders.levels / f"{file_name(PurePath(name).stem)}{suffix}"
        wanted.parent.mkdir(exist_ok=True)
        _check(wanted, content)
        with self._lock:
            for file in numbered(wanted, suffix):
                if file.name in self._flagged or file.is_symlink():
                    continue
                if not file.exists():
                    write_atomically(file, content)
                    break
                if file.read_bytes() == content:
                    break
        return file.name


def _check(wanted: Path, content: bytes) -> None:
    if wanted.suffix == ".pk3":
        try:
            entries = zipfile.ZipFile(io.BytesIO(content)).infolist()
        except zipfile.BadZipFile as error:
            raise ValueError(f"{wanted.name} is damaged: {error}.") from error
        if sum(entry.file_size for entry in entries) > MAX_UNPACKED_BYTES:
            raise ValueError(f"{wanted.name} unpacks to over {MAX_UNPACKED_BYTES:,} bytes.")
    with tempfile.TemporaryDirectory(prefix=".", dir=wanted.parent) as aside:
        (trial := Path(aside, wanted.name)).write_bytes(content)
        try:
            map_names(trial)
        except ValueError as error:
            raise ValueError(str(error).replace(f"{aside}/", "")) from error
