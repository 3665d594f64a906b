"""What the Unreal engines need from this machine."""

from __future__ import annotations

import os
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
_BINARY_FIX = (
    "Download a packaged game: UnrealZoo's are linked from "
    "https://github.com/UnrealZoo/unrealzoo-gym, and ATEC's comes with the competition.\n"
    "Unpack it into a folder, then: export UnrealEnv=PATH/TO/THAT/FOLDER\n"
    "If unpacking lost the permissions: "
    """find "$UnrealEnv" -path '*/Binaries/Linux/*' -type f -exec chmod +x {} +"""
)
_BINARY_PATTERNS = (*(f"{'*/' * depth}Binaries/Linux/*" for depth in range(5)), "*/*.app")


def rescue_package(checkout: Path | None) -> EnginePackage:
    """Return what the rescue task's Python must have: a checkout brings ``gym_rescue`` itself."""
    return EnginePackage("unreal", "unrealcv" if checkout else "gym_rescue", _RESCUE_INSTALL)


def games_folder(given: str | Path | None = None) -> Path:
    """Return the folder that is given, else the one that UnrealCV would look in."""
    named = given or os.environ.get("UnrealEnv") or "~/.unrealcv/UnrealEnv"  # noqa: SIM112
    return Path(named).expanduser().absolute()


def find_binary(folder: Path) -> Finding:
    files = (file for pattern in _BINARY_PATTERNS for file in sorted(folder.glob(pattern)))
    binary = next((file for file in files if os.access(file, os.X_OK)), None)
    detail = str(binary) if binary else f"no executable packaged game in {folder}"
    return Finding("binary", binary is not None, detail, _BINARY_FIX)


def find_checkout(checkout: Path) -> Finding:
    met = (checkout / "gym_rescue/__init__.py").is_file()
    detail = str(checkout) if met else f"{checkout} has no gym_rescue folder"
    return Finding("checkout", met, detail, _RESCUE_INSTALL)
