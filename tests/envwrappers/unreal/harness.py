"""Runs the adapter through the real `unrealcv` and `gym_unrealcv` against the loopback server."""

import contextlib
import functools
import json
import shlex
import threading
from dataclasses import dataclass
from pathlib import Path

import gymnasium as gym
from PIL import Image

import envwrappers  # noqa: F401
from tests.envwrappers.unreal.server import Server

STAND_INS = Path(__file__).with_name("stand_ins")
BINARY = "UE4_ExampleScene_Linux/UE4_ExampleScene/Binaries/Linux/UE4_ExampleScene"
CLUE_RGB = (250, 20, 90)
CASE = {
    "env_id": "UnrealRescue-Yard",
    "level": 1,
    "agent_loc": [1100, 0, 100, 0, 40, 0],
    "injured_player_loc": [1200.0, 0.0, 100.0, 0.0, -70.0, 0.0],
    "injured_agent_id": 4,
    "stretcher_loc": [3000, 0, 100, 0, 0, 0],
    "ambulance_loc": [3400, 50, 90, 0, 130, 0],
    "reference_text": ["A man lies by the café."],
    "reference_image_path": ["yard.png"],
    "timeout": 180,
}
CASES = [
    CASE,
    {**CASE, "env_id": "UnrealRescue-Dock", "injured_player_loc": [7700, 0, 100, 0, 0, 0]},
    {**CASE, "timeout": 0.001, "reference_text": None, "reference_image_path": None},
    {**CASE, "env_id": "UnrealRescue-Nowhere"},
]


@dataclass
class Game:
    server: Server
    folder: Path
    python: Path

    @property
    def zoo(self):
        return functools.partial(
            gym.make, "CrossView-Unreal-v0", python=self.python, games=self.folder
        )

    @property
    def rescue(self):
        return functools.partial(self.zoo, cases=self.folder / "cases.jsonl", checkout=STAND_INS)

    def launched(self):
        """Return the process id and the arguments of the binary, once it has told them."""
        pid, *arguments = (self.folder / "launched").read_text().split()
        return int(pid), arguments


@contextlib.contextmanager
def running(tmp_path, engines_python):
    """Yield a picklable `make_env(**options)`."""
    with loopback_game(tmp_path, engines_python) as game:
        yield game.zoo


@contextlib.contextmanager
def loopback_game(tmp_path, engines_python):
    folder = tmp_path / "Unreal games"
    note = shlex.quote(str(folder / "launched"))
    _script(folder / BINARY, f'echo $$ "$@" >{note}.new; mv {note}.new {note}; exec sleep 3600')
    ini_file = (folder / BINARY).with_name("unrealcv.ini")
    ini_file.write_text("[UnrealCV.Core]\nPort=0\nWidth=1\nHeight=1\n")
    (folder / "settings").mkdir()
    for name in ("Yard", "Dock"):
        settings = {"env_name": name, "env_bin": BINARY}
        (folder / f"settings/{name}.json").write_text(json.dumps(settings))
    (folder / "ref_image").mkdir()
    Image.new("RGBA", (90, 60), (*CLUE_RGB, 255)).save(folder / "ref_image/yard.png")
    (folder / "cases.jsonl").write_text("".join(json.dumps(case) + "\n" for case in CASES))
    with Server(ini_file) as server:
        python = tmp_path / "unreal-python"
        patches = shlex.quote(str(STAND_INS / "patches"))
        _script(
            python,
            f"export PYTHONPATH={patches} LOOPBACK_GAME_PORT={server.port}\n"
            f'exec {shlex.quote(str(engines_python))} "$@"',
        )
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield Game(server, folder, python)
        finally:
            server.shutdown()


def _script(file, lines):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"#!/bin/sh\n{lines}\n")
    file.chmod(0o755)
