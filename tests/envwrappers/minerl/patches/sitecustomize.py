"""Runs first in the engine's Python, and gives MineRL a loopback server in place of Java."""

import gc
import os
import sys
from importlib import import_module
from importlib.machinery import PathFinder
from types import SimpleNamespace


def _loopback_instance(self, port=None, instance_id=None):
    return SimpleNamespace(
        host="127.0.0.1",
        port=int(os.environ["MALMO_TEST_PORT"]),
        client_socket=None,
        running=False,
        had_to_clean=False,
    )


class _PatchOnImport:
    @staticmethod
    def find_spec(name, path, target=None):
        if not name.endswith("minerl.env._multiagent"):
            return None
        spec = PathFinder.find_spec(name, path)
        run = spec.loader.exec_module

        def run_and_patch(module):
            run(module)
            module._MultiAgentEnv._get_new_instance = _loopback_instance
            # Each reset declares a space per statistic, which is slow. Their values never use it.
            statistics = import_module(name.replace("env._multiagent", "herobraine.hero.mc"))
            statistics.ALL_STAT_KEYS = statistics.ALL_STAT_KEYS[::50]

        spec.loader.exec_module = run_and_patch
        return spec


# The check for what is installed imports nothing, and so needs none of this.
if "MALMO_TEST_PORT" in os.environ and "find_spec" not in " ".join(sys.orig_argv):
    from unittest.mock import MagicMock

    gc.set_threshold(200_000)  # Collecting garbage during the engine's imports only slows them.
    sys.meta_path.insert(0, _PatchOnImport)
    # MineStudio imports these for its networks and recorder. Its simulator never calls them.
    for heavy in ("torch", "av", "minestudio.utils.vpt_lib.action_head"):
        sys.modules[heavy] = MagicMock()
