"""A loopback server that speaks Minecraft's side of the Malmo protocol, and keeps what it hears.

Its game is a stand-in: flat ground, a player who turns and walks, and the commands that build a
scene. Tests make everything else happen by changing the ``Game`` between steps.
"""

import contextlib
import itertools
import json
import math
import re
import socket
import socketserver
import struct
import threading
from collections import Counter, defaultdict

import numpy as np

SKY = (10, 20, 250)
_OK = struct.pack("!I", 1)


class Game:
    """One mission. ``steps`` has each step's lines, as a dict from the verb to the rest."""

    def __init__(self, mission, token):
        self.mission = mission
        self.seed = int(token.rsplit(":", 1)[1])
        self.size = [int(re.search(f"<{side}>(\\d+)", mission)[1]) for side in ("Height", "Width")]
        self.steps = []
        self.x, self.y, self.z, self.pitch, self.yaw = 0.5, 64.0, 0.5, 0.0, 0.0
        self.ground_y = 63
        self.blocks = {}
        self.mobs = []
        self.items = re.findall(r'<InventoryObject [^>]*type="(\w+)"', mission)
        self.counters = defaultdict(Counter)
        self.health = 20.0
        self.reward = 0.0
        self.done = False

    @property
    def cell(self):
        return math.floor(self.x), math.floor(self.y), math.floor(self.z)

    @property
    def commands(self):
        return [step["chat"] for step in self.steps if "chat" in step]

    def step(self, lines):
        step = dict(line.split(" ", 1) for line in lines)
        self.steps.append(step)
        pitch, yaw = map(float, step["camera"].split())
        self.pitch, self.yaw = max(-90, min(90, self.pitch + pitch)), self.yaw + yaw
        walked = 0.2 * int(step["forward"])
        self.x -= walked * math.sin(math.radians(self.yaw))
        self.z += walked * math.cos(math.radians(self.yaw))

    def obey(self, command):
        words = command.replace("minecraft:", "").split()
        offsets = [float(word[1:]) for word in words if word.startswith("~")]
        if words[0] == "/tp":  # Whole numbers mean the middle of a block.
            self.x, self.z = (float(word) + 0.5 * ("." not in word) for word in words[2::2])
            self.y, self.ground_y = float(words[3]), int(words[3]) - 1
        elif words[0] in ("/setblock", "/fill"):
            corners = np.reshape(offsets, (-1, 3)).astype(int) + self.cell
            for cell in itertools.product(*map(range, corners.min(0), corners.max(0) + 1)):
                self.blocks[cell] = words[-1].split("[")[0]
        elif "summon" in words:
            self.mobs.append((words[words.index("summon") + 1], *offsets))
        elif words[0] == "/replaceitem":
            self.items = [words[4]]

    def frame(self):
        """Sky in the top row, and below it the tick and the heading. Bottom row first."""
        height, width = self.size
        below = bytes((len(self.steps) % 256, int(self.yaw) % 256, 1))
        return below * (width * (height - 1)) + bytes(SKY) * width

    def facts(self):
        stacks = [(item, 1) for item in self.items] + [("none", 0)]
        facts = {
            **{"xpos": self.x, "ypos": self.y, "zpos": self.z},
            **{"pitch": self.pitch, "yaw": self.yaw, "isGuiOpen": False, "health": self.health},
            "inventory": [
                {"slot_id": slot, "type": item, "quantity": count, "variant": 0, "metadata": 0}
                for slot, (item, count) in enumerate(stacks)
            ],
            **self.counters,
        }
        if self.steps and "voxels" in self.steps[-1]:
            facts["voxels"] = self._voxels([*map(int, self.steps[-1]["voxels"].split(","))])
        return json.dumps(facts).encode()

    def _voxels(self, box):
        voxels, (px, py, pz) = [], self.cell
        for x, y, z in itertools.product(*map(range, box[::2], box[1::2])):
            ground = "grass_block" if py + y == self.ground_y else None
            if kind := self.blocks.get((px + x, py + y, pz + z), ground):
                voxels.append({"type": f"minecraft:{kind}", "x": x, "y": y, "z": z})
        return voxels


class MalmoServer(socketserver.ThreadingTCPServer):
    """Each connection plays one mission.

    Attributes:
        games: every mission so far.
        fault: ``"silence"``, ``"hang_up"`` or ``"empty_frame"``, from the next message on.
        loading_ticks: how many ticks of each mission are black.
        obeys: says whether a chat command has any effect.
        on_step: called with the game after each tick, before it is reported.
    """

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.port = self.server_address[1]
        self.games = []
        self.mend()

    def mend(self):
        self.fault = None
        self.loading_ticks = 0
        self.obeys = lambda command: True
        self.on_step = lambda game: None

    @property
    def game(self):
        return self.games[-1]


class _Connection(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(OSError, struct.error):  # The client has gone.
            while (message := self._receive()) != "<Disconnect/>":
                if self.server.fault == "hang_up":
                    self.request.shutdown(socket.SHUT_RDWR)
                    return
                if self.server.fault != "silence":
                    self._answer(message)

    def _answer(self, message):
        if message == "<Quit/>":
            self._send(_OK)
        elif message.startswith("<MissionInit"):
            self.game = Game(message, self._receive())
            self.server.games.append(self.game)
            self._send(_OK)
        elif message == "<Peek/>":
            self._send(self._frame(), self.game.facts(), b"\0")
        elif step := re.fullmatch("<StepClient0>(.*)</StepClient0 ?>", message, re.DOTALL):
            game = self.game
            game.step(step[1].splitlines())
            if (command := game.steps[-1].get("chat")) and self.server.obeys(command):
                game.obey(command)
            self.server.on_step(game)
            self._send(self._frame(), struct.pack("!dbb", game.reward, game.done, 1), game.facts())

    def _frame(self):
        frame = b"" if self.server.fault == "empty_frame" else self.game.frame()
        return bytes(len(frame)) if len(self.game.steps) < self.server.loading_ticks else frame

    def _receive(self):
        (length,) = struct.unpack("!I", self.rfile.read(4))
        return self.rfile.read(length).decode()

    def _send(self, *messages):
        self.wfile.write(b"".join(struct.pack("!I", len(each)) + each for each in messages))


@contextlib.contextmanager
def serving():
    with MalmoServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
