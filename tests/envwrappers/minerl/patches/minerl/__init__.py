"""Stands in for ``import minerl``, since 1.0 is on no package index.

It registers the ids of the modified copy of MineRL 1.0 inside MineStudio's wheel, and restores
what that copy takes out of HumanSurvival. With ``MINERL_TEST_RELEASE=0.4.4``, the BASALT tasks get
that release's actions, frame size and lack of an ESC wrapper. With ``MINERL_TEST_BLACKENS``, an
empty frame reaches the code that makes up a black one, where it otherwise fails to reshape.
"""

import os

import gym
from minestudio.simulator.minerl.herobraine.env_specs import basalt_specs, obtain_specs
from minestudio.simulator.minerl.herobraine.env_specs.human_controls import HumanControlEnvSpec
from minestudio.simulator.minerl.herobraine.env_specs.human_survival_specs import HumanSurvival
from minestudio.simulator.minerl.herobraine.hero import handlers


def _legacy_actions(spec):
    keys = ("attack", "back", "forward", "jump", "left", "right", "sneak", "sprint", "use")
    items = ["none", "other", *(stack["type"] for stack in spec.inventory)]
    buttons = [handlers.KeybasedCommandAction(key, key) for key in keys]
    return [*buttons, handlers.CameraAction(), handlers.EquipAction(items)]


basalt_specs.BASALT_GYM_ENTRY_POINT = f"{basalt_specs.__name__}:_basalt_gym_entrypoint"
obtain_specs.OBTAIN_DIAMOND_SHOVEL_ENTRY_POINT = (
    f"{obtain_specs.__name__}:_obtain_diamond_shovel_gym_entrypoint"
)
HumanSurvival.create_actionables = HumanControlEnvSpec.create_actionables
HumanSurvival.create_observables = lambda spec: [
    *HumanControlEnvSpec.create_observables(spec),
    handlers.ObservationFromCurrentLocation(),
]
if os.environ.get("MINERL_TEST_RELEASE") == "0.4.4":
    basalt_specs.BasaltBaseEnvSpec.create_actionables = _legacy_actions
    basalt_specs.DoneOnESCWrapper = basalt_specs.BasaltTimeoutWrapper = lambda env: env
if {"MINERL_TEST_RELEASE", "MINERL_TEST_SMALL_FRAMES"} & os.environ.keys():
    basalt_specs.BasaltBaseEnvSpec.create_observables = lambda _: [
        handlers.POVObservation((64, 64))
    ]
if "MINERL_TEST_BLACKENS" in os.environ:
    handlers.POVObservation.walk_dict = lambda handler, facts, keys: facts["pov"]

import minestudio.simulator.minerl.herobraine.envs  # noqa: E402, F401

if os.environ.get("MINERL_TEST_RELEASE") == "0.4.4":
    del gym.envs.registry.env_specs["MineRLObtainDiamondShovel-v0"]
