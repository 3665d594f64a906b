"""Chooses the actions of many workers' episodes at once, by the weights that are being trained.

Their steps come at any time, and so cannot share a ring of memory. Each row keeps what the fusion
made of its frames, and the causal transformer reads all of that anew, which costs a GPU little.
"""

from __future__ import annotations

import queue
from concurrent.futures import Future
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from envwrappers.actions import Action
from envwrappers.codec import decode_action
from policies.fast import graphs
from policies.fast.precision import MixedPrecision, mixed_precision
from policies.rocket2.fusion import FusionVision, Glimpse
from policies.rocket2.network import ACTION_VECTOR_SIZE, Rocket2Network
from policies.rocket2.training.streaming.settings import MAX_STEPS


class Question(NamedTuple):
    """A step that awaits its action, at the network's sizes. Only the first has the goal."""

    step: int
    view: np.ndarray
    previous_action: np.ndarray
    verb: int
    goal: tuple[np.ndarray, np.ndarray] | None


class Actor:
    """One thread runs ``serve``, and each worker's own thread calls ``act``."""

    def __init__(
        self, network: Rocket2Network, rows: int, precision: MixedPrecision, seed: int
    ) -> None:
        assert isinstance(network.vision, FusionVision)
        self._network, self._vision = network, network.vision
        self._device = device = network.final_ln.weight.device
        self._autocast, self._rng = mixed_precision(device, precision), np.random.default_rng(seed)
        self._waiting = queue.SimpleQueue[tuple[int, Future[Action]] | None]()
        self._is_gpu = graphs.has_graphs(device)
        shapes: dict[str, tuple[Any, ...]] = {
            "views": (torch.uint8, 2, *self._vision.image_size[::-1], 3),  # The goal's comes first.
            "masks": (torch.float32, *self._vision.mask_size[::-1]),
            "previous_actions": (torch.float32, MAX_STEPS, ACTION_VECTOR_SIZE),
            "verbs": (torch.long,),
            "steps": (torch.long,),
            "is_asked": (torch.bool,),
            "chances": (torch.float32, 2),
        }
        self._staged = {
            name: torch.zeros(rows, *shape, dtype=dtype, pin_memory=self._is_gpu)
            for name, (dtype, *shape) in shapes.items()
        }
        self._arrays = {name: x.numpy() for name, x in self._staged.items()}
        self._inputs = {name: x.to(device, copy=True) for name, x in self._staged.items()}
        self._classes = torch.zeros(rows, 2, dtype=torch.long, pin_memory=self._is_gpu)
        self._codes = torch.zeros(rows, MAX_STEPS, self._vision.code_size, device=device)
        self._choose = graphs.captured(self._compute, device) if self._is_gpu else self._compute

    def act(self, row: int, question: Question) -> Future[Action]:
        arrays = self._arrays
        if question.goal is not None:
            arrays["views"][row, 0], arrays["masks"][row] = question.goal
        arrays["views"][row, 1], arrays["verbs"][row] = question.view, question.verb
        arrays["previous_actions"][row, question.step] = question.previous_action
        arrays["steps"][row] = question.step
        self._waiting.put((row, answer := Future[Action]()))
        return answer

    def serve(self) -> None:
        """Answer until ``stop``. On a GPU, that goes ahead of the training's work."""
        with torch.cuda.stream(torch.cuda.Stream(self._device, -1) if self._is_gpu else None):
            while True:
                asked = [self._waiting.get()]
                asked += [self._waiting.get() for _ in range(self._waiting.qsize())]
                if None in asked:
                    return
                self._answer(dict(filter(None, asked)))

    def stop(self) -> None:
        self._waiting.put(None)

    def _answer(self, answers: dict[int, Future[Action]]) -> None:
        self._arrays["is_asked"][:] = [row in answers for row in range(len(self._codes))]
        self._arrays["chances"][:] = self._rng.random(self._classes.shape)
        for name, staged in self._staged.items():
            self._inputs[name].copy_(staged, non_blocking=True)
        self._classes.copy_(self._choose(), non_blocking=True)
        if self._is_gpu:  # Any other way of waiting keeps a core busy.
            (done := torch.cuda.Event(blocking=True)).record()
            done.synchronize()
        classes = self._classes.tolist()
        for row, answer in answers.items():
            answer.set_result(decode_action(*classes[row]))

    @torch.inference_mode()
    def _compute(self) -> Tensor:
        """Return (row, 2): the classes of the buttons and the camera."""
        network, vision, inputs = self._network, self._vision, self._inputs
        is_now = torch.arange(MAX_STEPS, device=self._device) == inputs["steps"][:, None]
        with self._autocast:
            patches = vision.encode_views(inputs["views"].flatten(0, 1)).unflatten(0, (-1, 2))
            goals = vision.encode_goals(patches[:, 0], inputs["masks"])
            code = vision.glimpse(patches[:, 1:], goals).code
            is_new = is_now & inputs["is_asked"][:, None]
            self._codes.copy_(torch.where(is_new[..., None], code, self._codes))
            recalled = vision.recall(Glimpse(self._codes))
            prediction, _ = network.remember(*recalled, inputs["verbs"], inputs["previous_actions"])
            latent = prediction.latent.take_along_dim(inputs["steps"][:, None, None], dim=1)[:, 0]
            heads = network.action_head(latent)
        coolness = 1 / max(network.settings.temperature, 1e-4)
        sums = ((coolness * logp).softmax(-1).cumsum(-1) for logp in heads)
        chances = inputs["chances"].split(1, dim=-1)
        classes = [(x[:, :-1] < u * x[:, -1:]).sum(-1) for x, u in zip(sums, chances, strict=True)]
        return torch.stack(classes, dim=-1)
