"""Base class of the adapters whose engine runs behind the bridge."""

from __future__ import annotations

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, NoReturn

from envwrappers.base import DEFAULT_RESOLUTION, CrossViewEnv, Info, Observation
from envwrappers.bridge.interpreters import EnginePackage
from envwrappers.bridge.links import Link, LocalLink, WorkerLink
from envwrappers.diagnosis import Finding, require
from envwrappers.errors import EngineCrashed
from envwrappers.runtime.per_process import PerProcess, require_own


class BridgedEnv(CrossViewEnv):
    """A subclass names its ``package`` and ``driver_file``, and talks to the driver by ``_call``.

    The driver file runs in the engine's Python, so it is written for 3.8 and imports nothing of
    ours. It defines ``Driver(**driver_settings, engine=None)`` with a ``close`` method. Its
    methods take and return JSON data and numpy arrays. An exception in one becomes
    ``EngineCrashed``, except that one whose class is named ``BadSetting`` becomes ``ValueError``,
    and ``Unavailable`` or ``ImportError`` becomes ``EngineUnavailable``. The worker starts at
    the first ``reset``, in a temporary folder, so give it absolute paths.

    Args:
        python: the engine's interpreter. By default the remembered one, else the current one.
        engine: an engine instance that the caller made, to wrap in this process. It serves one
            environment at a time.
        start_deadline_s: time allowed for importing and building the engine.
        reset_deadline_s: time allowed for each call of a reset. The first may launch the game.
        step_deadline_s: time allowed for each call of a step.
        restart_every: start a new engine after this many episodes, to contain a memory leak.
    """

    package: EnginePackage
    driver_file: ClassVar[Path]
    _link = PerProcess[Link]()
    _failed_link = PerProcess[Link]()

    def __init__(
        self,
        driver_settings: Mapping[str, Any],
        *,
        python: str | Path | None = None,
        engine: Any = None,
        start_deadline_s: float = 120.0,
        reset_deadline_s: float = 600.0,
        step_deadline_s: float = 60.0,
        restart_every: int | None = None,
        mapping: str = "calibrated",
        resolution: tuple[int, int] = DEFAULT_RESOLUTION,
        step_limit: int | None = None,
        render_mode: str | None = None,
    ) -> None:
        super().__init__(
            mapping=mapping, resolution=resolution, step_limit=step_limit, render_mode=render_mode
        )
        self._deadlines_s = {
            "start": start_deadline_s,
            "reset": reset_deadline_s,
            "step": step_deadline_s,
        }
        if not all(0 < deadline < math.inf for deadline in self._deadlines_s.values()):
            raise ValueError(f"Deadlines are finite seconds above zero, not {self._deadlines_s}.")
        if restart_every is not None and restart_every < 1:
            raise ValueError(f"restart_every must be at least 1, not {restart_every}.")
        if engine is None:
            self.python = self.package.python(python)
            require(self.mapping.engine, self.package.diagnose(self.python))
        elif python is not None or restart_every is not None:
            raise ValueError("An engine that you made runs here, without python or restart_every.")
        self._driver_settings = driver_settings
        self._users_engine = engine
        self._restart_every = restart_every
        self._episodes_on_link = 0
        self._stage = "start"

    @classmethod
    def diagnose(cls, python: str | Path | None = None) -> list[Finding]:
        return cls.package.diagnose(python)

    @property
    def engine_pid(self) -> int | None:
        """The worker's process id, while it runs."""
        return self._link.process.pid if isinstance(self._link, WorkerLink) else None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, Info]:
        if self._episodes_on_link == self._restart_every:
            self.close()
        self._stage = "reset"
        opening = super().reset(seed=seed, options=options)
        self._stage = "step"
        self._episodes_on_link += 1
        return opening

    def _call(self, method: str, **arguments: Any) -> Any:
        """Call a method of the driver, starting the engine first unless it is running."""
        if self._stage == "step":
            require_own(self._link)
        link = self._link or self._new_link()
        try:
            if self._link is None:
                self._link, self._episodes_on_link = link, 0
                link.call("start", "", self._driver_settings, self._deadlines_s["start"])
            return link.call(self._stage, method, arguments, self._deadlines_s[self._stage])
        except BaseException:
            # After Ctrl-C too: the late answer would be taken for the next call's.
            self._drop_link(politely=False)
            raise

    def _crashed(self, cause: str) -> NoReturn:
        """End an engine whose answer shows that its game has failed, and raise."""
        log = self._link.log_tail() if self._link else ""
        self._drop_link(politely=False)
        raise EngineCrashed(self._stage, cause, log)

    def _stop(self) -> None:
        self._drop_link(politely=True)

    def _new_link(self) -> Link:
        if self._users_engine is None:
            return WorkerLink(self.python, self.driver_file)
        return LocalLink(self._users_engine, self.driver_file)

    def _drop_link(self, politely: bool) -> None:
        link, self._link, self._episodes_on_link = self._link or self._failed_link, None, 0
        # A caller's engine outlives a failure, and still has to be closed in the end.
        self._failed_link = link if isinstance(link, LocalLink) and not politely else None
        if link:
            link.close(politely)
