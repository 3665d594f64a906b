"""A loopback server that speaks Malmo's protocol, in place of Minecraft.

It keeps just enough of a world to answer, and records what it is sent.
"""

import contextlib
import json
import re
import socketserver
import struct
import threading
from collections import deque
from xml.etree import ElementTree

import numpy as np

SLOT_COUNT = 41
VOXEL = ["air", 0, False, True, False, False, False, False, False, 0.0]


def find(mission, tag):
    return mission.find(f".//{{*}}{tag}")


def java_hash(text):
    code = 0
    for character in text:
        code = (31 * code + ord(character)) % 2**32
    return code


class World:
    def __init__(self, mission, respawn_ticks):
        self.shape = int(find(mission, "Height").text), int(find(mission, "Width").text)
        generators = (node for node in mission.iter() if node.tag.endswith("Generator"))
        self.shade = java_hash(next(generators).get("seed", "")) % 256
        self.x, self.z, self.pitch, self.yaw = 0.5, 0.5, 0.0, 170.0
        self.ticks, self.dead_ticks, self.respawn_ticks = 0, 0, respawn_ticks
        self.kills = {"spider": 0, "zombie": 0}
        self.items = {}
        self.death_fired = self.mission_over = self.frame_lost = self.hung_up = False

    def play(self, commands):
        pitch, yaw = map(float, commands["camera"].split())
        self.pitch, self.yaw = max(-90.0, min(90.0, self.pitch + pitch)), self.yaw + yaw
        self.z += 0.2 * int(commands["forward"])
        self.ticks += 1
        self.death_fired, self.dead_ticks = False, max(0, self.dead_ticks - 1)
        if commands.get("chat") == "/kill":
            self.die(self.respawn_ticks)

    def die(self, ticks=1):
        self.death_fired, self.dead_ticks, self.items = True, ticks, {}

    def frame(self):
        """Ticks in red, the world's shade in green, the top half in blue; bottom row first."""
        rgb = np.zeros((*self.shape, 3), np.uint8)
        rgb[..., 0], rgb[..., 1] = self.ticks % 256, self.shade
        rgb[: self.shape[0] // 2, :, 2] = 255
        return b"" if self.frame_lost else rgb[::-1].tobytes()

    def state(self):
        stacks = [*self.items.items(), *[("air", 0)] * SLOT_COUNT][:SLOT_COUNT]
        slot = {"inventory": "inventory", "variant": 0, "max_durability": -1, "cur_durability": -1}
        state = {
            **{"xpos": self.x, "ypos": 64.0, "zpos": self.z, "pitch": self.pitch, "yaw": self.yaw},
            "life": 0.0 if self.dead_ticks else 20.0,
            "living_death_event_fired": self.death_fired,
            "inventory": [{**slot, "name": name, "quantity": count} for name, count in stacks],
            "nearby_crafting_table": False,
            "nearby_furnace": False,
            "voxels": VOXEL * 27,
            "stat": {
                "kill_entity": self.kills,
                "time_since_death": self.ticks,
                "use_item": {"minecraft": {"wooden_sword": 0}},
            },
        }
        return json.dumps(state).encode()


class Game(socketserver.ThreadingTCPServer):
    """Attributes:
    missions: each mission's parsed XML.
    steps: each step's commands, as text by verb.
    script: functions of the world. Each step takes one, and applies it before answering.
    """

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Connection)
        self.port = self.server_address[1]
        self.missions, self.steps, self.script = [], [], deque()
        self.respawn_ticks = 1

    def then(self, **changes):
        """Change the world's attributes during a coming step."""
        self.script.append(lambda world: vars(world).update(changes))

    def chat(self):
        return [step["chat"] for step in self.steps if "chat" in step]


class Connection(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError, struct.error):
            while self.answer(self.receive()):
                pass

    def answer(self, message):
        game = self.server
        if message in ("<Quit/>", "<Exit>NOW</Exit>"):
            self.send(struct.pack("!I", 1))
        elif message.startswith("<MissionInit"):
            self.receive()  # The token.
            game.missions.append(ElementTree.fromstring(message))
            self.world = World(game.missions[-1], game.respawn_ticks)
            self.send(struct.pack("!I", 1))
        elif message == "<Peek/>":
            self.send(self.world.frame(), self.world.state(), b"\0")
        elif step := re.fullmatch(r"(?s)<StepClient0>(.*)</StepClient0 >", message):
            commands = dict(line.split(" ", 1) for line in step[1].splitlines())
            game.steps.append(commands)
            self.world.play(commands)
            if game.script:
                game.script.popleft()(self.world)
            if self.world.hung_up:
                return False
            verdict = struct.pack("!dbb", 0.0, self.world.mission_over, 1)
            self.send(self.world.frame(), verdict, self.world.state())
        return message != "<Disconnect/>"

    def receive(self):
        (size,) = struct.unpack("!I", self.rfile.read(4))
        return self.rfile.read(size).decode()

    def send(self, *payloads):
        self.wfile.write(b"".join(struct.pack("!I", len(each)) + each for each in payloads))


@contextlib.contextmanager
def serving():
    with Game() as game:
        threading.Thread(target=game.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield game
        finally:
            game.shutdown()
