"""Stand-ins for a Molmo server and for SAM 2."""

import base64
import contextlib
import io
import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
from PIL import Image

MODEL = "allenai/Molmo-7B-D-0924"
NOTHING = "There are none."


def point(x_percent, y_percent):
    return f' <point x="{x_percent}" y="{y_percent}" alt="it">it</point>'


@dataclass
class Request:
    path: str
    key: str | None
    body: dict | None

    @property
    def question(self):
        return self.body["messages"][0]["content"][0]["text"]

    @property
    def image(self):
        url = self.body["messages"][0]["content"][1]["image_url"]["url"]
        encoded = base64.b64decode(url.removeprefix("data:image/png;base64,"), validate=True)
        return np.asarray(Image.open(io.BytesIO(encoded)))


class MolmoServer(ThreadingHTTPServer):
    """Speaks the chat completions API on the loopback interface.

    Attributes:
        answers: given in turn, the last one for ever. Each is Molmo's text, a raw (status, bytes),
            or a function that writes to the connection.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.models, self.answers, self.requests = [MODEL], [NOTHING], []
        self.closing = threading.Event()

    @property
    def chats(self):
        return [request for request in self.requests if request.body]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._note(None)
        self._send(200, json.dumps({"data": [{"id": x} for x in self.server.models]}).encode())

    def do_POST(self):
        self._note(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        answers = self.server.answers
        answer = answers.pop(0) if len(answers) > 1 else answers[0]
        if isinstance(answer, str):
            answer = 200, json.dumps({"choices": [{"message": {"content": answer}}]}).encode()
        with contextlib.suppress(OSError):  # The client may have given up.
            answer(self) if callable(answer) else self._send(*answer)

    def log_message(self, *_):
        pass

    def _note(self, body):
        self.server.requests.append(Request(self.path, self.headers["Authorization"], body))

    def _send(self, status, content):
        self.send_response(status)
        self.send_header("Location", f"{self.server.url}/elsewhere")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)


@contextlib.contextmanager
def molmo_server(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.delenv("CROSSVIEW_MOLMO_API_KEY", raising=False)
    with MolmoServer() as server:
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()


class MarksAsMask:
    """In place of SAM 2: the mask is the box and the clicked pixels, less the excluded ones."""

    def __init__(self, *_):
        pass

    def segment(self, image, marks):
        mask = np.zeros(image.shape[:2], np.uint8)
        x0, y0, x1, y1 = map(int, marks.box or (0, 0, 0, 0))
        mask[y0:y1, x0:x1] = 1
        for value, clicks in [(1, marks.clicks), (0, marks.excluded)]:
            for x, y in clicks:
                mask[int(y), int(x)] = value
        return mask
