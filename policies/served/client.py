"""The policy behind a ``ws://`` address."""

from __future__ import annotations

import contextlib
import numbers
import threading
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from envwrappers.actions import Action
from envwrappers.base import Observation
from envwrappers.bridge import wire
from envwrappers.runtime.addresses import without_tokens
from envwrappers.runtime.per_process import PerProcess
from policies.base import Policy, check_observation
from policies.rocket2.stepping import GOAL_KEYS, Inference
from policies.served.link import Link


class ServedPolicy(Policy):
    """Acts by asking ``crossview serve``, which keeps this client's memory and random choices.

    They go with the connection. After its loss, and in a copy or a fork, ``reset`` makes another.

    Attributes:
        last_inference: a served ROCKET-2's outputs behind the latest action of the first row.
    """

    _link = PerProcess[Link]()

    def __init__(self, address: str, timeout_s: float) -> None:
        if not (isinstance(timeout_s, numbers.Real) and 0 < timeout_s < threading.TIMEOUT_MAX):
            raise ValueError(f"timeout_s must be a number of seconds above 0, not {timeout_s!r}.")
        self._address: str = address
        self._name: str = without_tokens(address)
        self._timeout_s: float = timeout_s
        self._sent_goals: list[dict[str, np.ndarray]] = []
        self.checkpoint_sha256, self._config_sha256 = self._connect()
        self.last_inference: Inference | None = None

    @classmethod
    def load(cls, source: str | Path, timeout_s: float = 30.0, **options: Any) -> Self:
        """Connect to the address that ``crossview serve`` printed.

        Args:
            timeout_s: how long connecting, and then each call, may take.
        """
        if options:
            raise ValueError(
                f"A served policy takes only timeout_s. Give {', '.join(options)} to crossview "
                "serve, with --policy-options."
            )
        return cls(str(source), timeout_s)

    def save(self, folder: str | Path) -> None:
        raise ValueError(f"The weights of {self._name} stay on its server, so save them there.")

    def close(self) -> None:
        """Free this client's place on the server."""
        if self._link is not None:
            self._close_link()
        self._link = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if "_link" not in name}

    def reset(self, seed: int | None = None) -> None:
        self.last_inference = None
        if self._link is not None:
            with contextlib.suppress(ConnectionError):  # Between episodes, no memory is lost.
                self._call("reset", seed=seed)
                return
        if self._connect() != self.checkpoint_identity:
            self.close()
            raise ConnectionError(f"{self._name} now serves another policy. Load it again.")
        self._call("reset", seed=seed)

    def reset_rows(self, rows: ArrayLike) -> None:
        self._call("reset_rows", rows=np.asarray(rows))

    def act_rows(
        self, observations: Sequence[Observation], prev_actions: Sequence[Action] | None = None
    ) -> list[Action]:
        sent, self._sent_goals = self._sent_goals, []  # After any failure, all is sent again.
        changes, goals = [], []
        for row, obs in enumerate(observations):
            check_observation(obs)
            known = sent[row] if len(sent) == len(observations) else {}
            new = {
                key: np.array(obs[key])
                for key in GOAL_KEYS
                if key not in known or not np.array_equal(known[key], obs[key])
            }
            changes.append(new | {"pov": np.asarray(obs["pov"])})
            goals.append(known | new)
        reply = self._call("act", observations=changes, prev_actions=prev_actions)
        self._sent_goals = goals
        self.last_inference = Inference(**reply["inference"]) if reply["inference"] else None
        return reply["actions"]

    def _connect(self) -> tuple[str | None, str | None]:
        self._link = link = Link(self._address, self._timeout_s)
        self._close_link = weakref.finalize(self, link.close)
        self._sent_goals = []
        weights, settings = link.greeting["identity"]
        return weights, settings

    def _call(self, call: str, **arguments: Any) -> dict[str, Any]:
        if (link := self._link) is None:
            raise ConnectionError(
                f"This policy has no connection to {self._name}, so no memory. Call reset()."
            )
        packed = wire.pack({"call": call, **arguments})
        if len(packed) > (limit := link.greeting["max_message_bytes"]):
            raise ValueError(
                f"A message of {len(packed):,} bytes is over {self._name}'s limit of {limit:,}. "
                "Send smaller frames or fewer rows, or raise crossview serve's --max-message-mib."
            )
        try:
            reply = link.exchange(packed)
        except BaseException:
            self.close()
            raise
        if "error" in reply:
            raise ValueError(f"{self._name}: {reply['error']}")
        return reply
