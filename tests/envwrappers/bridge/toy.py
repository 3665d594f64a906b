"""The smallest adapter behind the bridge."""

from pathlib import Path
from typing import ClassVar

from envwrappers.base import Frame
from envwrappers.bridge import BridgedEnv, EnginePackage
from envwrappers.mapping import CONTROLS, ActionMapping, Binding, dropped

BINDINGS = {**dict.fromkeys(CONTROLS, dropped("a toy")), "yaw": Binding(("yaw",), "exact")}


class ToyEnv(BridgedEnv):
    package = EnginePackage("toy", "numpy", "pip install numpy")
    driver_file = Path(__file__).with_name("toy_driver.py")
    mappings: ClassVar = {"calibrated": ActionMapping("Toy", "calibrated", BINDINGS, "any", "1")}

    def __init__(self, fault=None, at=None, once=None, **options):
        super().__init__({"fault": fault, "at": at, "once": once and str(once)}, **options)

    def _begin(self, seed, options):
        return self._frame(self._call("reset", seed=seed))

    def _advance(self, action):
        return self._frame(self._call("step", camera=action["camera"]))

    def _frame(self, report):
        pose = {"x": 0.0, "y": 0.0, "z": 0.0, "pitch": 0.0, "yaw": report.pop("yaw")}
        return Frame(report.pop("pov"), {"pose": pose, **report}, success=True)
