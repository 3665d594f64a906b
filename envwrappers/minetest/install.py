"""Finds Minetest on this machine, and lays out a private home and world for it."""

from __future__ import annotations

import shutil
import socket
from pathlib import Path

from envwrappers.desktop.window import find_packages
from envwrappers.diagnosis import Finding, find_program

_HERE = Path(__file__).parent
_FIX = "sudo apt install minetest xvfb libgl1-mesa-dri libglx-mesa0"
_GAME_FOLDERS = ("share/games/minetest/games/minetest_game", "share/minetest/games/minetest_game")
_WORLD_SETTINGS = """\
gameid = minetest
backend = sqlite3
player_backend = sqlite3
auth_backend = sqlite3
mod_storage_backend = sqlite3
"""


def find_binary(binary: str | Path | None) -> Finding:
    """When it is found, ``detail`` is its path. Debian's is often not on PATH."""
    return find_program(str(binary or "minetest"), _FIX, also_in=["/usr/games"])


def find_needs(binary: str | Path | None) -> list[Finding]:
    program = find_binary(binary)
    needs = [*find_packages(), find_program("Xvfb", _FIX), program]
    if program.met and binary is None:  # A caller's own build keeps its games where it likes.
        prefix = Path(program.detail).resolve().parent.parent
        game = next((prefix / each for each in _GAME_FOLDERS if (prefix / each).is_dir()), None)
        needs.append(Finding("Minetest Game", bool(game), str(game or f"not in {prefix}"), _FIX))
    return needs


def lay_out(home: Path, size: tuple[int, int]) -> list[str]:
    """Write the settings, the world and both mods. Return the arguments that start them."""
    world, client_mods = home / "world", home / ".minetest/clientmods"
    shutil.copytree(_HERE / "server_mod", world / "worldmods/crossview")
    shutil.copytree(_HERE / "client_mod", client_mods / "crossview_stamp")
    (world / "world.mt").write_text(_WORLD_SETTINGS)
    (world / "reports.jsonl").touch()
    (client_mods / "mods.conf").write_text("load_mod_crossview_stamp = true\n")
    settings = home / "minetest.conf"
    screen = "screen_w = {}\nscreen_h = {}\n".format(*size)
    settings.write_text((_HERE / "minetest.conf").read_text() + screen)
    where = ["--world", str(world), "--config", str(settings), "--port", str(_free_port())]
    return ["--go", "--name", "agent", *where]


def _free_port() -> int:
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
