"""One suite for every engine's id."""

import importlib
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

from envwrappers import EngineUnavailable, check_adapter, engines
from envwrappers.bridge import BridgedEnv
from envwrappers.conformance import NotConforming
from policies import Rocket2Policy
from tests.envwrappers.bridge.toy import ToyEnv

NAMES = ["Desktop", "DMLab", "Doom", "MineDojo", "MineRL", "MineStudio", "Minetest", "Unreal"]
BRIDGED = [name for name, entry in engines().items() if issubclass(entry.load(), BridgedEnv)]


def test_all_eight_ids_are_registered_with_both_mappings():
    assert [entry.id for entry in engines().values()] == [f"CrossView-{x}-v0" for x in NAMES]
    for entry in engines().values():
        assert entry.id in gym.registry
        assert {"calibrated", "paper"} <= entry.load().mappings.keys()


@pytest.mark.parametrize("name", engines())
def test_the_adapter_conforms_and_the_same_policy_drives_it(name, tmp_path, engines_python):
    harness = importlib.import_module(f"tests.envwrappers.{name}.harness")
    with harness.running(tmp_path, engines_python) as make_env:
        check_adapter(make_env)
        policy = Rocket2Policy.load("nano")
        with make_env() as env:
            assert env.spec.id == engines()[name].id
            obs, _ = env.reset(seed=0)
            for _ in range(3):
                obs, *_ = env.step(policy.act(obs))
            assert obs["pov"].shape == (360, 640, 3)


@pytest.mark.parametrize("name", BRIDGED)
def test_an_absent_engine_says_how_to_install_it(name):
    with pytest.raises(EngineUnavailable, match="install"):
        gym.make(engines()[name].id)


class TurnsLeft(ToyEnv):
    def _advance(self, action):
        return super()._advance({"camera": -action["camera"]})


class NeverLooksDown(ToyEnv):
    def __init__(self, **options):
        super().__init__(**options)
        bindings = self.mapping.bindings
        self.mapping = replace(self.mapping, bindings={**bindings, "pitch": bindings["yaw"]})


class IgnoresSeedZero(ToyEnv):
    def _begin(self, seed, options):
        self.resets = getattr(self, "resets", 0) + 1
        return super()._begin(seed or self.resets, options)


class ReusesItsInfo(ToyEnv):
    def _frame(self, report):
        frame = super()._frame(report)
        self.pose = vars(self).get("pose", {})
        self.pose.update(frame.info["pose"])
        return replace(frame, info={"pose": self.pose})


class ReturnsFloats(ToyEnv):
    def _frame(self, report):
        return super()._frame({**report, "pov": report["pov"].astype(np.float32)})


class TerminatesAtTheLimit(ToyEnv):
    def _advance(self, action):
        return replace(super()._advance(action), terminated=self.steps + 1 == self.step_limit)


@pytest.mark.parametrize(
    ("adapter", "rule"),
    [
        (TurnsLeft, "30 degrees right, not -30"),
        (NeverLooksDown, "30 degrees down, not 0"),
        (IgnoresSeedZero, "0 included"),
        (ReusesItsInfo, "earlier results"),
        (ReturnsFloats, "observation space"),
        (TerminatesAtTheLimit, "step limit truncates"),
    ],
)
def test_the_check_catches_a_faulty_adapter(adapter, rule):
    with pytest.raises(NotConforming, match=rule):
        check_adapter(adapter)
