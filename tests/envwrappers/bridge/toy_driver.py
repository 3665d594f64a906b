"""A stand-in engine that misbehaves on request. It runs in the engine's Python."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np


class BadSetting(Exception):
    pass


class Driver:
    def __init__(self, fault, at, once, engine=None):
        self.fault, self.at, self.once = fault, at, once
        self.engine = {"yaw": 0.0} if engine is None else engine
        self.misbehave("start")
        if engine is None:
            # As a Java launched by a daemonising wrapper: another session, and its parent gone.
            launch = "setsid sleep 600 >/dev/null 2>&1 & echo $!"
            self.engine["java"] = int(subprocess.check_output(["sh", "-c", launch]))
            # As a launcher that gives its game an environment of its own.
            self.engine["game"] = subprocess.Popen(["/bin/sleep", "600"], env={}).pid

    def misbehave(self, moment):
        print(f"engine log: {moment}")
        os.write(1, b"\xff\x00 not text\n")
        if moment != self.at or (self.once and Path(self.once).exists()):
            return
        if self.once:
            Path(self.once).touch()
        if self.fault == "hang":
            time.sleep(600)
        if self.fault == "die":
            os._exit(3)
        if self.fault == "prompt":
            input("Download the game?")
        if self.fault == "sys.exit":
            sys.exit(0)
        if self.fault == "setting":
            raise BadSetting("no such level")
        raise {"raise": OSError, "import": ImportError}[self.fault]("broken pipe to Java")

    def reset(self, seed):
        self.misbehave("reset")
        self.seed, self.engine["yaw"] = seed, 0.0
        return self.report()

    def step(self, camera):
        self.misbehave("step")
        self.misbehave(f"seed {self.seed}")
        self.engine["yaw"] += float(camera[1])
        return self.report()

    def report(self):
        frame = np.random.RandomState(self.seed).randint(0, 256, (36, 64, 3), np.uint8)
        versions = {"python": sys.version_info[:2], "numpy": np.__version__}
        return {"pov": frame[::-1], **self.engine, **versions}

    def close(self):
        self.engine["closed"] = True
