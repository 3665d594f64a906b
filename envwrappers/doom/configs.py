"""Reads ViZDoom config files, and checks what would otherwise hang or be ignored."""

from __future__ import annotations

import contextlib
from pathlib import Path

import vizdoom as vzd

from envwrappers.bounded import read_text
from envwrappers.doom.engine import working_directory_lock
from envwrappers.doom.wad import lump_names

MAX_CONFIG_BYTES = 1_000_000

_STOCK_FOLDER = Path(vzd.scenarios_path)
_PACKAGE_FOLDER = Path(vzd.root_path)
_DEFAULT_GAME = "freedoom2.wad"


def find_config(scenario: str | Path) -> Path:
    """Return the absolute path of a user's file, or of the stock scenario with this name."""
    file = Path(scenario).expanduser()
    stock = {each.stem: each for each in sorted(_STOCK_FOLDER.glob("*.cfg"))}
    if file.is_file():
        return file.absolute()
    if (name := str(scenario).removesuffix(".cfg")) in stock:
        return stock[name]
    raise ValueError(f"There is no file {scenario}. The stock scenarios are {', '.join(stock)}.")


def game_from_config(file: Path) -> vzd.DoomGame:
    try:
        text = read_text(file, MAX_CONFIG_BYTES)
    except ValueError as error:
        raise ValueError(f"Cannot read {file}: {error}.") from error
    if not text.strip():
        raise ValueError(f"{file} is empty.")
    game = vzd.DoomGame()
    with working_directory_lock, contextlib.chdir(file.parent):
        if not game.set_config(text):
            raise ValueError(
                f"ViZDoom rejects a line of {file}; its warning on stderr names the line. "
                "Values take no quotes, and comments need lines of their own."
            )
        resolve_files(game, str(file))
    return game


def resolve_files(game: vzd.DoomGame, source: str) -> None:
    """Make a game's paths absolute, as it runs elsewhere, and check that they hold its map."""
    wads = [_found(game.get_doom_game_path() or _DEFAULT_GAME, _PACKAGE_FOLDER, source)]
    game.set_doom_game_path(str(wads[0]))
    if scenario := game.get_doom_scenario_path():
        wads.append(_found(scenario, _STOCK_FOLDER, source))
        game.set_doom_scenario_path(str(wads[-1]))
    if settings_file := game.get_doom_config_path():
        game.set_doom_config_path(str(Path(settings_file).absolute()))
    # The engine would try to load a missing map for ever. Other containers cannot be checked.
    if all(wad.suffix.lower() == ".wad" for wad in wads) and "-file" not in game.get_game_args():
        wanted = game.get_doom_map().upper()
        if wanted not in {name for wad in wads for name in lump_names(wad)}:
            raise ValueError(f"{source}: there is no map {wanted} in {', '.join(map(str, wads))}.")


def _found(name: str, fallback_folder: Path, source: str) -> Path:
    for file in (Path(name), fallback_folder / name):
        if file.is_file():
            return file.absolute()
    raise ValueError(f"{source} names {Path(name).absolute()}, which does not exist.")
