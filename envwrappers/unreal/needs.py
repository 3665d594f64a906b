"""What the Unreal engines need from this machine."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from envwrappers.bridge import EnginePackage
from envwrappers.diagnosis import Finding

ZOO_PACKAGE = EnginePackage(
    "unreal",
    "gym_unrealcv",
    "python3.11 -m venv ~/unreal-python\n"
    "~/unreal-python/bin/pip install unrealcv==1.3.2 gym==0.23.1 numpy==1.23.5 "
    "opencv-python==4.8.0.76\n"
    "~/unreal-python/bin/pip install --no-deps gym-unrealcv==2.0.2\n"
    "crossview use unreal ~/unreal-python/bin/python",
)
_RESCUE_INSTALL = (
    "git clone https://github.com/atecup/atec2025_software_algorithm ~/atec\n"
    "python3.9 -m venv ~/atec-python\n"
    "~/atec-python/bin/pip install -r ~/atec/requirements.txt\n"
    'Then pass checkout="~/atec" and python="~/atec-python".'
)
#: The only packages that gym-unrealcv 2.0.2's settings name, and their programs.
_ZOO_BINARIES = (
    "UE4_ExampleScene_Linux/UE4_ExampleScene/Binaries/Linux/UE4_ExampleScene",
    "UE5_ExampleScene_Linux/Linux/Compile_unrealcv5_4/Binaries/Linux/Compile_unrealcv5_4",
)
_ZOO_DOWNLOAD = (
    "Download the legacy package UE4_ExampleScene_Linux, which has the default map, or "
    "UE5_ExampleScene_Linux. Both are linked from https://github.com/UnrealZoo/unrealzoo-gym. "
    "gym-unrealcv 2.0.2 does not know the newer, full UE5 package that is recommended there.\n"
)
_RESCUE_DOWNLOAD = "ATEC's packaged game comes with the competition.\n"
_UNPACK = (
    "Unpack it into a folder, then: export UnrealEnv=PATH/TO/THAT/FOLDER\n"
    "If unpacking lost the permissions: "
    """find "$UnrealEnv" -path '*/Binaries/Linux/*' -type f -exec chmod +x {} +"""
)
_LINUX_PATTERNS = tuple(f"{'*/' * depth}Binaries/Linux/*" for depth in range(5))
_MAC_PATTERN = "*/*.app"


def rescue_package(checkout: Path | None) -> EnginePackage:
    """Return what the rescue task's Python must have: a checkout brings ``gym_rescue`` itself."""
    return EnginePackage("unreal", "unrealcv" if checkout else "gym_rescue", _RESCUE_INSTALL)


def games_folder(given: str | Path | None = None) -> Path:
    """Return the folder that is given, else the one that UnrealCV would look in."""
    named = given or os.environ.get("UnrealEnv") or "~/.unrealcv/UnrealEnv"  # noqa: SIM112
    return Path(named).expanduser().absolute()


def find_binary(folder: Path) -> Finding:
    """Look for one of UnrealZoo's games, exactly where its settings expect it."""
    expected = [folder / binary for binary in _ZOO_BINARIES]
    missing = f"no executable game at {' or '.join(map(str, expected))}"
    return _first_program([*expected, *folder.glob(_MAC_PATTERN)], missing, _ZOO_DOWNLOAD)


def find_rescue_binary(folder: Path) -> Finding:
    """Look for any game. ATEC's are named by settings files that come with them."""
    patterns = (*_LINUX_PATTERNS, _MAC_PATTERN)
    files = (file for pattern in patterns for file in sorted(folder.glob(pattern)))
    return _first_program(files, f"no executable packaged game in {folder}", _RESCUE_DOWNLOAD)


def _first_program(files: Iterable[Path], missing: str, download: str) -> Finding:
    binary = next((file for file in files if os.access(file, os.X_OK)), None)
    return Finding("binary", binary is not None, str(binary or missing), download + _UNPACK)


def find_checkout(checkout: Path) -> Finding:
    met = (checkout / "gym_rescue/__init__.py").is_file()
    detail = str(checkout) if met else f"{checkout} has no gym_rescue folder"
    return Finding("checkout", met, detail, _RESCUE_INSTALL)
