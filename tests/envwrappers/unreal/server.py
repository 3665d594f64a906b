"""A loopback UnrealCV server. Its characters keep a velocity until they are given another."""

import configparser
import contextlib
import math
import socket
import socketserver
import struct
import threading
import time
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

MAGIC = 0x9E2B83C1
PLAYER = "BP_Character_2"
CAR = "BP_Car_Gray"
OBJECTS = [PLAYER, CAR, "BP_animal_2", "BP_Drone01_2", "BP_BaseCar_2", "MotorBikes_2"]
OBJECTS += ["victim", "stretcher", "ambulance"]
SKY_RGB = (200, 120, 30)
REACH_CM = 150
STANDING_HEIGHT_CM = 100.0


@dataclass
class Actor:
    location: list = field(default_factory=lambda: [0.0, 0.0, 100.0])
    rotation: list = field(default_factory=lambda: [0.0, 0.0, 0.0])
    colour: tuple = (1, 2, 3)
    angular: float = 0.0
    velocity: float = 0.0


class Server(socketserver.ThreadingTCPServer):
    """Frames are sky, over a lower half whose green is the victim's x in metres.

    In masks, the target fills the left quarter and the stretcher the right quarter.
    """

    daemon_threads = True

    def __init__(self, ini_file):
        super().__init__(("127.0.0.1", 0), Connection)
        self.port = self.server_address[1]
        self.ini_file = ini_file
        self.changed = threading.Condition()
        self.forget()
        self.new_game()

    def forget(self):
        self.commands = []
        self.turn_gain = 3.13
        self.masked = "victim"
        #: Maps a part of a command to "freeze", "hang up" or the reply that it should get.
        self.faults = {}

    def new_game(self):
        self.actors = defaultdict(Actor)
        self.actors[CAR].location = [90000.0, 0.0, 100.0]
        self.actors["stretcher"].colour = (10, 60, 90)
        self.carried = False
        self._updated_at = time.monotonic()

    @property
    def player(self):
        return self.actors[PLAYER]

    def sent(self, verb, to=PLAYER):
        """Return the numbers of each `vbp` call of this function."""
        calls = [command.split() for command in self.commands]
        return [tuple(map(float, call[3:])) for call in calls if call[:3] == ["vbp", to, verb]]

    def wait_until(self, holds):
        with self.changed:
            assert self.changed.wait_for(holds, timeout=30)

    def answer(self, command):
        with self.changed:
            self._let_time_pass()
            self.commands.append(command)
            self.changed.notify_all()
            for part, fault in self.faults.items():
                if part in command:
                    return fault
            verb, subject, *words = command.split()
            if verb == "vbp":
                return self._call(self.actors[subject], *words)
            return self._access(verb, subject.split("/")[1:], words)

    def _let_time_pass(self):
        now = time.monotonic()
        seconds, self._updated_at = now - self._updated_at, now
        player = self.player
        yaw = player.rotation[1] + player.angular * self.turn_gain * seconds
        player.rotation[1] = (yaw + 180) % 360 - 180
        player.location[0] += player.velocity * seconds * math.cos(math.radians(yaw))
        player.location[1] += player.velocity * seconds * math.sin(math.radians(yaw))
        if self.carried:
            self.actors["victim"].location = list(player.location)

    def _call(self, actor, function, *arguments):
        if function == "set_move":
            actor.angular, actor.velocity = map(float, arguments)
        elif function == "carry_body":
            if math.dist(actor.location, self.actors["victim"].location) < REACH_CM:
                self.carried = True
                actor.rotation = list(self.actors["victim"].rotation)
        elif function == "drop_body":
            self.carried = False
        elif function == "is_picked":
            return f'{{"picked": "{int(self.carried)}"}}'
        elif function == "get_hit":
            return '{"hit": "0"}'
        return "ok"

    def _access(self, verb, path, words):
        match verb, path:
            case "vget", ["objects"]:
                return " ".join(OBJECTS)
            case "vget", ["cameras"]:
                return "a b c d e f"
            case "vget", ["camera", _, "lit" | "object_mask" as mode]:
                return self._bitmap(mode)
            case "vget", ["camera", _, what]:
                return "90" if what == "fov" else "0 0 0"
            case "vget", ["object", name, "color"]:
                return "(R={},G={},B={},A=255)".format(*self.actors[name].colour)
            case "vget", ["object", name, what]:
                return " ".join(f"{value:.3f}" for value in getattr(self.actors[name], what))
            case "vget", _:
                return "error Can not find a handler"
            case "vset", ["object", name, "color"]:
                self.actors[name].colour = tuple(map(int, words))
            case "vset", ["object", name, "location" | "rotation" as what]:
                setattr(self.actors[name], what, [float(word) for word in words])
                if (name, what) == (PLAYER, "location"):  # Some listed starts are underground.
                    self.player.location[2] = max(self.player.location[2], STANDING_HEIGHT_CM)
            case "vset", ["action", "game", "level"]:
                self.new_game()
        return "ok"

    def _bitmap(self, mode):
        ini = configparser.ConfigParser()
        ini.read(self.ini_file)
        width, height = (ini.getint("UnrealCV.Core", side) for side in ("Width", "Height"))
        rgb = np.zeros((height, width, 3), np.uint8)
        if mode == "lit":
            rgb[: height // 2] = SKY_RGB
            rgb[height // 2 :, :, 1] = round(self.actors["victim"].location[0] / 100) % 256
        else:
            colour = np.array(self.actors[self.masked].colour)
            rgb[:, : width // 4] = abs(colour - 3)  # The furthest that still matches.
            rgb[:, width // 4 : width // 2] = abs(colour - 4)
            rgb[:, -width // 4 :] = self.actors["stretcher"].colour
        pixels = np.dstack([rgb[..., ::-1], np.full((height, width), 255, np.uint8)]).tobytes()
        header = struct.pack("<2sI4xI", b"BM", 54 + len(pixels), 54)
        return header + struct.pack("<IiiHH24x", 40, width, -height, 1, 32) + pixels


class Connection(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):
            self._send(b"connected to the loopback game")
            while header := self.rfile.read(8):
                magic, length = struct.unpack("<II", header)
                assert magic == MAGIC
                number, command = self.rfile.read(length).decode().split(":", 1)
                reply = "ok" if " " not in command else self.server.answer(command)
                if reply == "hang up":
                    self.connection.shutdown(socket.SHUT_RDWR)
                if reply in ("freeze", "hang up"):
                    self.rfile.read()
                    return
                body = reply if isinstance(reply, bytes) else reply.encode()
                self._send(number.encode() + b":" + body)

    def _send(self, payload):
        self.wfile.write(struct.pack("<II", MAGIC, len(payload)) + payload)
