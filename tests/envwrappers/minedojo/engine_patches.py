"""Changes to the engine's Python, made through ``sitecustomize`` as its modules are imported."""

import gc
import importlib.machinery
import os
import pickle
import sys
from pathlib import Path

# MineDojo spends most of its import on listing its tasks. The first import keeps that list here.
CATALOGUE = Path(os.environ.get("TASK_CATALOGUE", ""))
IS_CATALOGUE_KEPT = CATALOGUE.is_file()
PROMPT_FILES = ("creative_tasks.yaml", "programmatic_tasks.yaml")


def read_prompts_quickly(omegaconf):
    """OmegaConf takes seconds over MineDojo's two files of prompts. The settings still use it."""
    import yaml

    load = omegaconf.OmegaConf.load

    def quick_load(file):
        if IS_CATALOGUE_KEPT and Path(file).name in (*PROMPT_FILES, "tasks_specs.yaml"):
            return {}
        if Path(file).name in PROMPT_FILES:
            return yaml.load(Path(file).read_bytes(), yaml.CSafeLoader)
        return load(file)

    omegaconf.OmegaConf.load = quick_load


def keep_or_restore_catalogue(tasks):
    if IS_CATALOGUE_KEPT:
        vars(tasks).update(pickle.loads(CATALOGUE.read_bytes()))
    else:
        catalogue = {name: value for name, value in vars(tasks).items() if name.startswith("ALL_")}
        partial = CATALOGUE.with_suffix(f".{os.getpid()}")
        partial.write_bytes(pickle.dumps(catalogue))
        partial.replace(CATALOGUE)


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
    "minedojo.tasks": keep_or_restore_catalogue,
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
    gc.set_threshold(200_000)  # Collecting garbage during the engine's imports only slows them.
    sys.meta_path.insert(0, PatchingFinder())
