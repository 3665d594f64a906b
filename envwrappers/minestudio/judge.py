"""Follows one episode, and applies its task's rule."""

from __future__ import annotations

from envwrappers.actions import Action
from envwrappers.minestudio.rules import Evidence, Rule
from envwrappers.minestudio.state import Cell, State


class Judge:
    def __init__(self, rule: Rule, origin: Cell, opening: State) -> None:
        self._rule = rule
        self._origin = origin
        self._opening = self._at_attack = self._at_use = opening

    def verdict(self, action: Action, state: State) -> str | None:
        """Take in a step. Return ``SUCCESS``, the cause of a failure, or ``None``."""
        if action.get("attack"):
            self._at_attack = state
        if action.get("use"):
            self._at_use = state
        gains = state.counts - self._opening.counts
        if not state.alive or "custom:deaths" in gains:
            return "death"
        evidence = Evidence(self._origin, state, gains, self._at_attack, self._at_use)
        return self._rule.verdict(evidence)
