"""The paper's pointer: Molmo, behind an OpenAI-compatible endpoint."""

from __future__ import annotations

import base64
import io
import os
import re

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from envwrappers.renewal import GoalNotFound
from policies.prompting.endpoint import Endpoint, EndpointError
from policies.prompting.marks import Marks, Point, checked_text
from policies.prompting.pretrained import checked_image

API_KEY_VARIABLE = "CROSSVIEW_MOLMO_API_KEY"
DEFAULT_TIMEOUT_S = 60.0

_LARGEST_SENT_SIDE = 1536
_MAX_TOKENS = 256
_NUMBER = r"\s*(-?\d+(?:\.\d+)?)\s*"
_PERCENT_POINT = re.compile(rf'\bx(\d*)="{_NUMBER}"\s+y\1="{_NUMBER}"')
_THOUSANDTHS_POINT = re.compile(r'\bcoords="\d+ \d+ (\d+) (\d+)[^\d]')


class MolmoPointer:
    """Asks a Molmo server to point. Each image is sent to it; nothing is sent before ``locate``.

    Args:
        url: the API's base, such as ``http://HOST:PORT/v1``.
        model: the name that the server knows it by; by default, the one Molmo that it lists.
        api_key: by default ``$CROSSVIEW_MOLMO_API_KEY``, if that is set.
        timeout_s: for each request.
    """

    def __init__(
        self,
        url: str,
        model: str | None = None,
        api_key: str | None = None,
        timeout_s: float = DEFAULT_TIMEOUT_S,
    ) -> None:
        self._endpoint = Endpoint(url, api_key or os.environ.get(API_KEY_VARIABLE), timeout_s)
        self._model = model

    def find_model(self) -> str:
        """Return the model's name, asking the server if none was given."""
        if not self._model:
            reply = self._endpoint.call("models")
            try:
                names = [str(entry["id"]) for entry in reply["data"]]
            except (LookupError, TypeError):
                raise self._unexpected("a list of models", reply) from None
            likely = [name for name in names if "molmo" in name.lower()] or names
            if len(likely) != 1:
                listed = self._endpoint.quote(", ".join(likely))
                raise EndpointError(f"Name the model to use; {self._endpoint.url} lists {listed}.")
            self._model = likely[0]
        return self._model

    def locate(self, image: ArrayLike, text: str) -> Marks:
        """Return a click on the object; on the first, if Molmo points at several."""
        pixels, text = checked_image(image), checked_text(text)
        answer = self._ask(pixels, f"pinpoint {text}")  # ROCKET-1's wording.
        point = first_point(answer)
        if point is None and "<point" not in answer:
            said = self._endpoint.quote(answer)
            raise GoalNotFound(f"Nothing found for {text!r}: Molmo answered {said}.")
        if point is None or not all(0 <= share <= 1 for share in point):
            raise self._unexpected("a point on the image", answer)
        size = np.array(pixels.shape[1::-1])
        return Marks(np.minimum(size * point, size - 1))

    def _ask(self, pixels: np.ndarray, question: str) -> str:
        content = [
            {"type": "text", "text": question},
            {"type": "image_url", "image_url": {"url": _data_url(pixels)}},
        ]
        request = {
            "model": self.find_model(),
            "messages": [{"role": "user", "content": content}],
            "temperature": 0,
            "max_tokens": _MAX_TOKENS,
        }
        reply = self._endpoint.call("chat/completions", request)
        try:
            answer = reply["choices"][0]["message"]["content"]
        except (LookupError, TypeError):
            answer = None
        if not isinstance(answer, str):
            raise self._unexpected("a chat completion", reply)
        return answer

    def _unexpected(self, wanted: str, reply: object) -> EndpointError:
        got = self._endpoint.quote(reply)
        return EndpointError(f"Expected {wanted} from {self._endpoint.url}, and got {got}.")


def first_point(answer: str) -> Point | None:
    """Return an answer's first (x, y), as shares of the image's width and height.

    Molmo writes percentages. Molmo 2 writes the image's number, the point's, and thousandths.

    >>> first_point('<points x1="25.0" y1="50.0" x2="9.5" y2="3.0" alt="cows">cows</points>')
    (0.25, 0.5)
    >>> first_point('<points coords="1 1 250 500 2 095 030">cows</points>')
    (0.25, 0.5)
    """
    if match := _PERCENT_POINT.search(answer):
        return float(match[2]) / 100, float(match[3]) / 100
    if match := _THOUSANDTHS_POINT.search(answer):
        return float(match[1]) / 1000, float(match[2]) / 1000
    return None


def _data_url(pixels: np.ndarray) -> str:
    image, encoded = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((_LARGEST_SENT_SIDE, _LARGEST_SENT_SIDE))
    image.save(encoded, "PNG")
    return "data:image/png;base64," + base64.b64encode(encoded.getvalue()).decode()
