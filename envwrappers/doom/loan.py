"""Lends a caller's ``DoomGame`` to one environment at a time, and a copy of it to any other."""

from __future__ import annotations

import contextlib
import tempfile
import threading
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import vizdoom as vzd

from envwrappers.doom.configs import FREEDOOM_2, prepare
from envwrappers.doom.launcher import launching, passed_value
from envwrappers.errors import EngineCrashed

_REWARDS = (
    "living", "death", "map_exit", "kill", "item", "secret", "frag", "hit", "hit_taken",
    "damage_made", "damage_taken", "health", "armor",
)  # fmt: skip
_VALUES = (
    "vizdoom_path", "doom_game_path", "doom_scenario_path", "doom_config_path", "doom_map",
    "doom_skill", "game_args", "episode_start_time", "episode_timeout", "mode", "screen_format",
    "ticrate", "available_buttons", "available_game_variables",
    *(f"{name}_reward" for name in _REWARDS),
)  # fmt: skip
_SWITCHES = (
    "audio_buffer_enabled", "automap_buffer_enabled", "depth_buffer_enabled",
    "labels_buffer_enabled", "notifications_buffer_enabled", "objects_info_enabled",
    "sectors_info_enabled",
)  # fmt: skip
# The bits of the engine's viz_render_mode, from the lowest.
_DRAWN = (
    "render_hud", "render_minimal_hud", "render_weapon", "render_crosshair", "render_decals",
    "render_particles", "render_effects_sprites", "render_messages", "automap_rotate",
    "automap_render_textures", "automap_render_objects_as_sprites", "render_corpses",
    "render_screen_flashes",
)  # fmt: skip
_AXES = tuple(filter(vzd.is_delta_button, vzd.Button.__members__.values()))

#: Calls of a game's ``set_`` methods, as the rest of the name and then the arguments.
_Settings = list[tuple[Any, ...]]


@dataclass(frozen=True)
class _Lent:
    callers_settings: _Settings
    borrower: weakref.ref[GameLoan]


_lent: weakref.WeakKeyDictionary[vzd.DoomGame, _Lent] = weakref.WeakKeyDictionary()
_lock = threading.Lock()


class GameLoan:
    """One environment's use of a caller's game. A game that the caller started is closed."""

    def __init__(self, game: vzd.DoomGame, map: str | None = None) -> None:
        if not isinstance(game, vzd.DoomGame):
            raise ValueError(f"engine is a vizdoom.DoomGame, not {type(game).__name__}.")
        self._game = game
        with _lock:
            self._callers_settings = self._read_callers_settings()
        copy = _configured(vzd.DoomGame(), self._callers_settings)
        prepare(copy, "The game", map)
        self._settings = [*self._callers_settings, *_readable_settings(copy)]

    def copy(self) -> vzd.DoomGame:
        """Return a new game with the same settings, its paths absolute and its map checked."""
        return _configured(vzd.DoomGame(), self._settings)

    def take(self) -> vzd.DoomGame:
        """Return the caller's game to start, or a copy if it is in use or has hung."""
        with _lock:
            lent = _lent.get(self._game)
            if self._game.is_running() or (lent and lent.borrower() not in (None, self)):
                return self.copy()
            _lent[self._game] = _Lent(self._callers_settings, weakref.ref(self))
            return _configured(self._game, self._settings)

    def give_back(self) -> None:
        """Restore the caller's settings, once the engine is closed."""
        with _lock:
            lent = _lent.get(self._game)
            if lent and lent.borrower() is self and not self._game.is_running():
                _configured(self._game, _lent.pop(self._game).callers_settings)

    def _read_callers_settings(self) -> _Settings:
        if lent := _lent.get(self._game):
            return lent.callers_settings
        self._game.close()  # Settings only apply at a start.
        return [*_readable_settings(self._game), *_drawing_settings(self._game)]


def _configured(game: vzd.DoomGame, settings: _Settings) -> vzd.DoomGame:
    for name, *arguments in settings:
        getattr(game, f"set_{name}")(*arguments)
    return game


def _readable_settings(game: vzd.DoomGame) -> _Settings:
    screen = f"RES_{game.get_screen_width()}X{game.get_screen_height()}"
    return [
        *((name, getattr(game, f"get_{name}")()) for name in _VALUES),
        *((name, getattr(game, f"is_{name}")()) for name in _SWITCHES),
        *(("button_max_value", axis, game.get_button_max_value(axis)) for axis in _AXES),
        ("screen_resolution", vzd.ScreenResolution.__members__[screen]),
    ]


def _drawing_settings(game: vzd.DoomGame) -> _Settings:
    """A game has no getters for these, so see what it would tell its engine."""
    files = [(name, getattr(game, f"get_{name}")()) for name in _VALUES if name.startswith("doom_")]
    _configured(game, [("doom_game_path", str(FREEDOOM_2)), ("doom_scenario_path", "")])
    try:
        with tempfile.TemporaryDirectory() as folder, launching(game, "exit", Path(folder)):
            with contextlib.suppress(vzd.ViZDoomUnexpectedExitException):
                game.init()
            mode = passed_value(Path(folder), "+viz_render_mode")
    finally:
        _configured(game, files)
    if mode is None:
        raise EngineCrashed("start", f"cannot run a script in {tempfile.gettempdir()}", "")
    return [(name, bool(int(mode) >> bit & 1)) for bit, name in enumerate(_DRAWN)]
