"""Loads a newly generated map at each reset, without restarting the engine."""

from __future__ import annotations

from pathlib import Path

import vizdoom as vzd

from envwrappers.doom.tasks.actors import SCENE_FILE


class MapLoader:
    """Sets up a game that will start in ``folder`` with a WAD of rules and art."""

    def __init__(self, game: vzd.DoomGame, folder: Path, game_wad: bytes) -> None:
        self._scene_file = folder / SCENE_FILE
        self._map_is_chosen = False
        (folder / "task.wad").write_bytes(game_wad)
        game.set_doom_scenario_path(str(folder / "task.wad"))
        game.set_objects_info_enabled(True)
        game.set_render_hud(False)
        game.set_render_decals(False)
        game.set_render_particles(False)
        game.set_render_messages(False)
        game.add_game_args("+movebob 0")

    def load(self, game: vzd.DoomGame, map_wad: bytes, seed: int) -> vzd.GameState:
        self._scene_file.write_bytes(map_wad)
        if not self._map_is_chosen:
            game.set_doom_map(f"file:{SCENE_FILE}")
            self._map_is_chosen = True
        game.set_seed(seed % 2**32)
        game.new_episode()
        return game.get_state()
