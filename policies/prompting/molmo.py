"""The paper's pointer: Molmo, behind an OpenAI-compatible endpoint."""

from __future__ import annotations

import os
import re

import numpy as np
from numpy.typing import ArrayLike

from envwrappers.renewal import GoalNotFound
from policies.prompting.chat import ChatModel
from policies.prompting.endpoint import DEFAULT_TIMEOUT_S, Endpoint
from policies.prompting.marks import Marks, Point, checked_text
from policies.prompting.pretrained import checked_image

API_KEY_VARIABLE = "CROSSVIEW_MOLMO_API_KEY"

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
        key = api_key or os.environ.get(API_KEY_VARIABLE)
        self._chat = ChatModel(Endpoint(url, key, timeout_s), model, family="molmo")

    def find_model(self) -> str:
        """Return the model's name, asking the server if none was given."""
        return self._chat.find_model()

    def locate(self, image: ArrayLike, text: str) -> Marks:
        """Return a click on the object; on the first, if Molmo points at several."""
        pixels, text = checked_image(image), checked_text(text)
        answer = self._chat.ask(f"pinpoint {text}", pixels, _MAX_TOKENS)  # ROCKET-1's wording.
        point = first_point(answer)
        if point is None and "<point" not in answer:
            said = self._chat.endpoint.quote(answer)
            raise GoalNotFound(f"Nothing found for {text!r}: Molmo answered {said}.")
        if point is None or not all(0 <= share <= 1 for share in point):
            raise self._chat.unexpected("a point on the image", answer)
        size = np.array(pixels.shape[1::-1])
        return Marks(np.minimum(size * point, size - 1))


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
