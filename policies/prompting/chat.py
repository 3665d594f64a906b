"""Asks a vision-language model about a picture, through the chat completions API."""

from __future__ import annotations

import base64
import io

import numpy as np
from PIL import Image

from policies.prompting.endpoint import Endpoint, EndpointError

_LARGEST_SENT_SIDE = 1536


class ChatModel:
    """One model of a server.

    Args:
        model: its name; by default the only one listed, or the only one of this ``family``.
    """

    def __init__(self, endpoint: Endpoint, model: str | None, family: str = "") -> None:
        self.endpoint, self._model, self._family = endpoint, model, family

    def find_model(self) -> str:
        """Return the model's name, asking the server if none was given."""
        if not self._model:
            reply = self.endpoint.call("models")
            try:
                names = [str(entry["id"]) for entry in reply["data"]]
            except (LookupError, TypeError):
                raise self.unexpected("a list of models", reply) from None
            likely = [name for name in names if self._family in name.lower()] or names
            if len(likely) != 1:
                listed = self.endpoint.quote(", ".join(likely))
                raise EndpointError(f"Name the model to use; {self.endpoint.url} lists {listed}.")
            self._model = likely[0]
        return self._model

    def ask(self, question: str, pixels: np.ndarray, max_tokens: int | None = None) -> str:
        """Return the answer. With ``max_tokens``, it is also the model's likeliest.

        Reasoning models refuse both of those settings.
        """
        content = [
            {"type": "text", "text": question},
            {"type": "image_url", "image_url": {"url": _data_url(pixels)}},
        ]
        request = {"model": self.find_model(), "messages": [{"role": "user", "content": content}]}
        sampling = {"temperature": 0, "max_tokens": max_tokens} if max_tokens else {}
        reply = self.endpoint.call("chat/completions", {**request, **sampling})
        try:
            answer = reply["choices"][0]["message"]["content"]
        except (LookupError, TypeError):
            answer = None
        if not isinstance(answer, str):
            raise self.unexpected("a chat completion", reply)
        return answer

    def unexpected(self, wanted: str, reply: object) -> EndpointError:
        got = self.endpoint.quote(reply)
        return EndpointError(f"Expected {wanted} from {self.endpoint.url}, and got {got}.")


def _data_url(pixels: np.ndarray) -> str:
    image, encoded = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((_LARGEST_SENT_SIDE, _LARGEST_SENT_SIDE))
    image.save(encoded, "PNG")
    return "data:image/png;base64," + base64.b64encode(encoded.getvalue()).decode()
