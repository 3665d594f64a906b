"""Points UnrealCV's real launcher at the loopback server, and skips the waits for a real game."""

import gc
import os
import sys
import time


def sleep(seconds, real_sleep=time.sleep):
    caller = sys._getframe(1).f_globals["__name__"]
    if not caller.startswith(("unrealcv.launcher", "gym_unrealcv")):
        real_sleep(seconds)


if "-c" not in sys.orig_argv:  # The check for what is installed needs none of this.
    gc.set_threshold(200_000)  # Collecting garbage during the engine's imports only slows them.
    from unrealcv.launcher import RunUnreal

    time.sleep = sleep
    # The launcher reads four digits of a port, and passes over one that is being listened on.
    RunUnreal.read_port = lambda self: int(os.environ["LOOPBACK_GAME_PORT"])
    RunUnreal.isPortFree = lambda self, ip, port: True
