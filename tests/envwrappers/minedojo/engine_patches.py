"""Changes to the engine's Python, made through ``sitecustomize`` as its modules are imported."""

import importlib.machinery
import os
import sys
from pathlib import Path


def read_prompts_quickly(omegaconf):
    """OmegaConf takes seconds over MineDojo's two files of prompts. The settings still use it."""
    import yaml

    load = omegaconf.OmegaConf.load

    def quick_load(file):
        if Path(file).name in ("creative_tasks.yaml", "programmatic_tasks.yaml"):
            return yaml.load(Path(file).read_bytes(), yaml.CSafeLoader)
        return load(file)

    omegaconf.OmegaConf.load = quick_load


def connect_instead_of_launching(bridge_env):
    def existing_instance(self):
        instance = bridge_env.MinecraftInstance(int(os.environ["GAME_PORT"]), existing=True)
        instance.launch()
        return instance

    if "GAME_IS_LAUNCHED" not in os.environ:
        bridge_env.BridgeEnv._get_new_instance = existing_instance


def drop_unicode_alias(numpy):
    """As numpy 2 does."""
    if "WITHOUT_UNICODE_ALIAS" in os.environ:
        del numpy.unicode_


PATCHES = {
    "numpy": drop_unicode_alias,
    "omegaconf": read_prompts_quickly,
    "minedojo.sim.bridge.bridge_env.bridge_env": connect_instead_of_launching,
}


class PatchingFinder:
    def find_spec(self, name, path, target=None):
        if name not in PATCHES:
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_then_patch(module):
            execute(module)
            PATCHES[name](module)

        spec.loader.exec_module = execute_then_patch
        return spec


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, PatchingFinder())
