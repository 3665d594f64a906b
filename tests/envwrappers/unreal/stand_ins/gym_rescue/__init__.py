"""A stand-in for ATEC's `gym_rescue`, over the real `unrealcv` launcher and client."""

import os
from pathlib import Path

from gym.envs.registration import register

for file in Path(os.environ["UnrealEnv"], "settings").glob("*.json"):  # noqa: SIM112
    register(
        f"UnrealRescue-{file.stem}", entry_point="gym_rescue.envs:Rescue", kwargs={"file": file}
    )
