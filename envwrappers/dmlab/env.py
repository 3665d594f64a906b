"""The DeepMind Lab adapter."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from envwrappers.actions import STEPS_PER_SECOND, Action
from envwrappers.base import DEFAULT_RESOLUTION, Frame, Info, checked_resolution
from envwrappers.bridge import BridgedEnv, EnginePackage
from envwrappers.camera import wrap_degrees
from envwrappers.dmlab.controls import MAPPINGS, Controller

_DEFAULT_LEVEL = "seekavoid_arena_01"
_SEED_COUNT = 2**31  # The engine takes a C int.
# The episodeLengthSeconds in these levels' scripts, for a build that does not show their clock.
_LEVEL_SECONDS = {
    _DEFAULT_LEVEL: 20,
    "stairway_to_melon": 60,
    **{
        f"nav_maze_{goal}_0{size}": seconds
        for goal in ("static", "random_goal")
        for size, seconds in ((1, 60), (2, 150), (3, 300))
    },
}
_FOLDER_SETTINGS = ("levelDirectory", "datasetPath")
_HALF_A_FRAME_S = 0.5 / 120
_INSTALL = """\
DeepMind Lab is compiled from source, on Linux. Its docs/users/build.md covers porting.
It builds with Bazel 7.6.1, without Bzlmod, and with abseil 20230125.3. Install Bazelisk as bazel.
Its package imports imp, pkg_resources and dm_env, so it needs Python 3.11 or older, and these pins.
sudo apt install libffi-dev gettext freeglut3-dev libsdl2-dev libosmesa6-dev python3.11-dev zip
python3.11 -m venv ~/.venvs/dmlab && . ~/.venvs/dmlab/bin/activate
pip install 'numpy<2' 'setuptools<81' dm-env six wheel
git clone https://github.com/google-deepmind/lab && cd lab
echo 7.6.1 > .bazelversion
sed -i -e 's|abseil-cpp-master|abseil-cpp-20230125.3|' \\
    -e 's|abseil-cpp/archive/master|abseil-cpp/archive/refs/tags/20230125.3|' WORKSPACE
bazel build -c opt --enable_bzlmod=false --enable_workspace=true --python_version=PY3 \\
    //python/pip_package:build_pip_package
./bazel-bin/python/pip_package/build_pip_package "$PWD/dist"
pip install dist/*.whl && deactivate
crossview use dmlab ~/.venvs/dmlab/bin/python"""


class DMLabEnv(BridgedEnv):
    """DeepMind Lab behind the common interface. The engine starts at the first ``reset``.

    The engine shows nothing once a level is over. That last step repeats the previous frame and
    pose, and says so in ``info["repeated_frame"]``.

    Args:
        level: a level script's name; ``seekavoid_arena_01`` by default.
        config: the engine's and the level's settings, as text, numbers, booleans or paths.
        renderer: ``"software"`` or ``"hardware"``.
        level_seconds: the level's own time limit, to tell its time-out from its completion
            where the level shows no clock. Without either, its end counts as a time-out.
        engine: a ``deepmind_lab.Lab`` that the caller made, in place of the first three. It
            stays open after ``close``.
        resolution: (width, height) of the observations, at which the engine renders.
        options: the arguments of ``BridgedEnv``, such as ``python`` and ``mapping``.
    """

    mappings = MAPPINGS
    has_judge = False
    package = EnginePackage("dmlab", "deepmind_lab", _INSTALL)
    driver_file = Path(__file__).with_name("driver.py")

    def __init__(
        self,
        level: str | None = None,
        *,
        config: Mapping[str, Any] | None = None,
        renderer: str | None = None,
        level_seconds: float | None = None,
        engine: Any = None,
        resolution: tuple[int, int] = DEFAULT_RESOLUTION,
        **options: Any,
    ) -> None:
        if engine is not None and (level, config, renderer) != (None, None, None):
            raise ValueError("An engine that you made has its own level, config and renderer.")
        if level is not None and not (isinstance(level, str) and level):
            raise ValueError(f"level is a name such as {_DEFAULT_LEVEL!r}, not {level!r}.")
        if renderer not in (None, "software", "hardware"):
            raise ValueError(f"renderer is 'software' or 'hardware', not {renderer!r}.")
        self.level = None if engine is not None else level or _DEFAULT_LEVEL
        texts = _config_as_text(config or {}, checked_resolution(resolution))
        self._level_seconds = _time_limit(level_seconds, texts, self.level)
        settings = {"level": self.level, "config": texts, "renderer": renderer or "software"}
        super().__init__(settings, engine=engine, resolution=resolution, **options)

    def _begin(self, seed: int, options: Mapping[str, Any]) -> Frame:
        self._controller = Controller(self.mapping)
        self._latest_view = self._call("reset", seed=seed % _SEED_COUNT)
        return Frame(self._latest_view["pov"], self._info(self._latest_view))

    def _advance(self, action: Action) -> Frame:
        report = self._call("step", values=self._controller.translate(action))
        over = report["pov"] is None
        if not over:
            self._latest_view = report
        out_of_time = over and self._was_out_of_time()
        return Frame(
            self._latest_view["pov"],
            self._info(report),
            reward=report["reward"],
            terminated=over and not out_of_time,
            truncated=out_of_time,
        )

    def _was_out_of_time(self) -> bool:
        """Say why a level has just ended. The engine reports every end alike."""
        if self._level_seconds is not None:
            return (self.steps + 1) / STEPS_PER_SECOND >= self._level_seconds
        if (seconds_left := self._latest_view.get("seconds_left")) is None:
            return True  # Nothing shows that it was completed, and most levels end only by time.
        # A level without a time limit leaves its clock at zero.
        return 0 < seconds_left <= 1 / STEPS_PER_SECOND + _HALF_A_FRAME_S

    def _info(self, report: Mapping[str, Any]) -> Info:
        info: Info = {
            "repeated_frame": report["pov"] is None,
            "level_events": [(name, values) for name, values in report["events"]],
        }
        if self._latest_view["pose"]:
            (x, y, z), (pitch, heading, _) = self._latest_view["pose"]
            # The engine's heading grows to the left.
            angles = {"pitch": wrap_degrees(pitch), "yaw": wrap_degrees(-heading)}
            info["pose"] = {"x": x, "y": y, "z": z, **angles}
        return info


def _config_as_text(config: Mapping[str, Any], resolution: tuple[int, int]) -> dict[str, str]:
    """Return the whole config as the engine takes it: text only, with Lua's booleans."""
    if not isinstance(config, Mapping):
        raise ValueError(f"config is a dict of settings, not {config!r}.")
    if config.keys() & {"width", "height"}:
        raise ValueError("Give resolution=(width, height), and leave the size out of config.")
    texts = {"width": str(resolution[0]), "height": str(resolution[1]), "fps": "60"}
    for key, value in config.items():
        if isinstance(value, bool):
            texts[key] = str(value).lower()
        elif isinstance(value, os.PathLike) or (key in _FOLDER_SETTINGS and _is_here(value)):
            texts[key] = str(Path(value).absolute())  # The engine works in another folder.
        elif isinstance(value, str | int | float):
            texts[key] = str(value)
        else:
            raise ValueError(f"config[{key!r}] is text, a number, a bool or a path, not {value!r}.")
    return texts


def _is_here(folder: Any) -> bool:
    """Other relative names are the engine's to find, among its own files."""
    return isinstance(folder, str) and bool(folder) and Path(folder).is_dir()


def _time_limit(
    given_seconds: float | None, config: Mapping[str, str], level: str | None
) -> float | None:
    """Return the level's time limit in seconds, if it is known without asking the engine."""
    seconds: float | str | None = given_seconds
    if seconds is None:
        seconds = config.get("episodeLengthSeconds", _LEVEL_SECONDS.get(level or ""))
    if seconds is None:
        return None
    problem = f"A level's time limit is seconds above zero, not {seconds!r}."
    try:
        limit = math.inf if seconds == "false" else float(seconds)
    except (TypeError, ValueError):
        raise ValueError(problem) from None
    if not limit > 0:
        raise ValueError(problem)
    return limit
