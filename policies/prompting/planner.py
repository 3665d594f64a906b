"""A planner behind an OpenAI-compatible endpoint, which names each next goal in words."""

from __future__ import annotations

import contextlib
import json
import os
import re
from collections.abc import Sequence

from envwrappers.base import Observation
from envwrappers.goals import Interaction, as_interaction
from envwrappers.plans import GoalOutcome, Subgoal
from policies.prompting.chat import ChatModel
from policies.prompting.endpoint import DEFAULT_TIMEOUT_S, Endpoint
from policies.prompting.marks import checked_text
from policies.prompting.prompter import GoalPrompter

API_KEY_VARIABLE = "CROSSVIEW_PLANNER_API_KEY"

_QUESTION = """\
You direct a player in a 3D game, one goal at a time. The picture is what the player sees now.

The mission: {mission}

The goals so far:
{history}

Answer with one JSON object. To give the next goal: {{"interaction": ..., "object": ...}}. The \
interaction is one of {interactions}. The object names something in the picture in a few words, \
such as "the red door". If the mission is complete: {{"done": true}}."""
_CORRECTION = "\n\nYour last answer could not be used. {problem}"
_FLAT_OBJECT = re.compile(r"\{[^{}]*\}")
_ATTEMPTS = 2


class ChatPlanner:
    """Gives ``envwrappers.Plan`` its goals. It keeps nothing between episodes.

    Before each goal, the server is sent the mission, the outcomes so far and the present frame.

    Args:
        url: the API's base, such as ``http://HOST:PORT/v1``.
        mission: what to achieve, in words.
        model: the name that the server knows it by; by default, the one that it lists.
        prompter: finds and masks the object that the planner names.
        interactions: those that it may ask for.
        api_key: by default ``$CROSSVIEW_PLANNER_API_KEY``, if that is set.
        timeout_s: for each request.
    """

    def __init__(
        self,
        url: str,
        mission: str,
        *,
        model: str | None = None,
        prompter: GoalPrompter | None = None,
        interactions: Sequence[int | str] = ("approach", "hunt", "mine", "use"),
        api_key: str | None = None,
        timeout_s: float = DEFAULT_TIMEOUT_S,
    ) -> None:
        key = api_key or os.environ.get(API_KEY_VARIABLE)
        self._chat = ChatModel(Endpoint(url, key, timeout_s), model)
        self._mission = checked_text(mission, "Give the mission in words")
        self._prompter = prompter or GoalPrompter()
        listed = [interactions] if isinstance(interactions, str) else interactions
        allowed = [*map(as_interaction, listed)]
        if not allowed or Interaction.NONE in allowed:
            raise ValueError("Give the planner at least one interaction, and not NONE.")
        self._interactions = [each.name.lower() for each in allowed]

    def next_goal(self, obs: Observation, outcomes: Sequence[GoalOutcome]) -> Subgoal | None:
        """Ask for the next goal. An answer of the wrong form is asked for once more."""
        history = [f"{n}. {x.name}: {_result(x)}" for n, x in enumerate(outcomes, 1)]
        question = _QUESTION.format(
            mission=self._mission,
            history="\n".join(history) or "None yet.",
            interactions=", ".join(self._interactions),
        )
        for _ in range(_ATTEMPTS):
            answer = self._chat.ask(question, obs["pov"])
            try:
                return self._read(answer)
            except ValueError as problem:
                question += _CORRECTION.format(problem=problem)
        raise self._chat.unexpected("a goal in JSON", answer)

    def _read(self, answer: str) -> Subgoal | None:
        """Models wrap JSON in prose and fences, and may think aloud first, so the last counts."""
        reply = {}
        for text in _FLAT_OBJECT.findall(answer):
            with contextlib.suppress(ValueError, RecursionError):
                reply = json.loads(text)
        if reply.get("done") is True:
            return None
        interaction = str(reply.get("interaction")).strip().lower()
        if interaction not in self._interactions:
            raise ValueError(f"Give JSON with an interaction: {', '.join(self._interactions)}.")
        words = self._chat.endpoint.without_key(checked_text(reply.get("object")))
        return Subgoal(
            lambda obs: self._prompter.from_text(obs["pov"], words, interaction),
            f"{interaction} {words}",
        )


def _result(outcome: GoalOutcome) -> str:
    if outcome.failure:
        return f"failed ({outcome.failure.replace('_', ' ')})"
    return "done" if outcome.success else "tried, with an unknown result"
