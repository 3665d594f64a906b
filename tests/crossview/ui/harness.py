"""The real server on a thread and a free loopback port, and a client without a browser."""

import contextlib
import http.client
import json
import socket
import threading
from urllib.parse import parse_qs, urlencode, urlsplit

import websockets.sync.client

from crossview.playing import Game, Player
from crossview.ui.address import Address
from crossview.ui.server import open_server
from policies.prompting import PromptSettings
from tests.processes import wait_until

RESOLUTION = (256, 144)
PATIENCE_S = 40


@contextlib.contextmanager
def serving(out, folders=(), policy="nano", **address):
    game, player = Game(resolution=RESOLUTION), Player(policy)
    with open_server(Address(0, **address), out, folders, game, player, PromptSettings()) as server:
        thread = threading.Thread(target=server.run, args=([server.listener],))
        thread.start()
        try:
            wait_until(lambda: server.started, "the server has started")
            yield server
        finally:
            server.should_exit = True
            thread.join()


class Site:
    """Every connection goes to the server's own port, whatever ``Host`` it names."""

    def __init__(self, link):
        parts = urlsplit(link)
        self.port, [self.token] = parts.port, parse_qs(parts.query)["token"]

    def ask(self, path, body=None, headers=None, **query):
        query = urlencode(
            {k: v for k, v in {"token": self.token, **query}.items() if v is not None}
        )
        body = json.dumps(body) if isinstance(body, dict) else body
        link = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_S)
        with contextlib.closing(link):
            link.request("GET" if body is None else "POST", f"{path}?{query}", body, headers or {})
            reply = link.getresponse()
            return reply.status, reply.read()

    def json(self, path, **query):
        status, body = self.ask(path, **query)
        assert status == 200, body
        return json.loads(body)

    @contextlib.contextmanager
    def tab(self, host=None, origin=None, token=None):
        token = self.token if token is None else token
        address = f"ws://{host or f'127.0.0.1:{self.port}'}/ws?token={token}"
        with (
            socket.create_connection(("127.0.0.1", self.port)) as own,
            websockets.sync.client.connect(
                address, sock=own, origin=origin, open_timeout=PATIENCE_S
            ) as connection,
        ):
            yield Tab(connection)


class Tab:
    def __init__(self, connection):
        self.connection, self.state, self.trail, self.pictures = connection, None, [], {}

    def send(self, kind, **details):
        self.connection.send(json.dumps({"type": kind, **details}))

    def receive(self, seen=True):
        """Take in one update, or return a refusal."""
        message = self.connection.recv(PATIENCE_S)
        if isinstance(message, str):
            return message
        end = 4 + int.from_bytes(message[:4])
        update = json.loads(message[4:end])
        for name, size in update["pictures"].items():
            self.pictures[name], end = message[end : end + size], end + size
        self.state = update["state"]
        self.trail[update["trail_start"] :] = update["trail"]
        if seen:
            self.send("seen")
        return None

    def until(self, condition):
        while not (self.state and not self.state["busy"] and condition(self.state)):
            assert self.receive() is None
        return self.state

    def open(self, mode="steer", **changes):
        """Begin a new episode, and wait for it."""
        self.send("switch", mode=mode)
        before = self.until(lambda state: state["setup"]["mode"] == mode)["episode"]
        self.send("open", **changes)
        old = before and before["serial"]
        return self.until(lambda state: state["episode"] and state["episode"]["serial"] != old)

    def problem(self, kind, **details):
        before = self.until(bool)["problem_count"]
        self.send(kind, **details)
        return self.until(lambda state: state["problem_count"] > before)["problem"]

    def refusal(self, text):
        self.connection.send(text)
        while (refusal := self.receive()) is None:
            pass
        return refusal
