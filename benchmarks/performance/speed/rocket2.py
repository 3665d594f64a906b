"""A full-size ROCKET-2 step with a full memory, against the release's way."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from benchmarks.performance.drift import Outputs, drift, largest_difference
from benchmarks.performance.speed.release import ReleasedRocket2
from benchmarks.performance.speed.release_weights import SMALL, Size, load_policies, random_tensors
from benchmarks.performance.speed.scripted_play import doom_episodes
from benchmarks.performance.speed.timing import Conditions, Row, median_ms
from envwrappers.actions import Action
from envwrappers.codec import BUTTON_CLASSES, CAMERA_CLASSES, decode_action
from envwrappers.runtime.progress import track
from policies.fast.precision import Precision, is_native

_CPU_TARGETS: dict[Precision, float] = {"float32": 1.5, "bfloat16": 3.5, "int8": 6.0}


def measure(conditions: Conditions) -> Iterator[Row]:
    device = torch.device(conditions.device)
    on_cpu = device.type == "cpu"
    size, rounds = (SMALL, 2) if conditions.small else (Size(), 15 if on_cpu else 100)
    precisions = [each for each in _CPU_TARGETS if on_cpu or each != "int8"]
    tensors = random_tensors(size)
    release = ReleasedRocket2(tensors, conditions.device)
    policies = load_policies(tensors, conditions.device, precisions)
    native = [each for each in precisions if is_native(each, device)]
    [episode] = doom_episodes(1, rounds + 1)

    earlier, actions = _random_actions(size.memory_steps, 0), _random_actions(rounds + 1, 1)
    release.hold(episode[0], earlier)
    for action in track(earlier, "Filling ROCKET-2's memory"):
        for precision in native:
            policies[precision].infer(episode[0], action)

    outputs: dict[str, list[Outputs]] = {name: [] for name in ("release", *precisions)}

    def step_release(step: int) -> None:
        outputs["release"].append(release.infer(episode[step], actions[step]))

    def act(precision: Precision, step: int) -> None:
        policies[precision].act(episode[step], actions[step])
        outputs[precision].append(vars(policies[precision].last_inference))

    contenders = {each: functools.partial(act, each) for each in precisions}
    times_ms = median_ms(
        "ROCKET-2", {"release": step_release} | {each: contenders[each] for each in native}, rounds
    )
    for precision in precisions:
        if precision in native:
            fast_ms, target = times_ms[precision], _CPU_TARGETS[precision] if on_cpu else None
            remark = _agreement(precision, outputs["release"], outputs[precision])
        else:  # Emulation can take many seconds a step.
            fast_ms = median_ms(precision, {precision: contenders[precision]}, 1)[precision]
            target, remark = None, f"emulated, as the device has no {precision}; one step"
        yield Row(f"ROCKET-2, {precision}", "step", times_ms["release"], fast_ms, target, remark)


def _random_actions(count: int, seed: int) -> list[Action]:
    codes = np.random.default_rng(seed).integers([BUTTON_CLASSES, CAMERA_CLASSES], size=(count, 2))
    return [decode_action(*pair) for pair in codes.tolist()]


def _agreement(precision: Precision, exact: Sequence[Outputs], fast: Sequence[Outputs]) -> str:
    if precision == "float32":
        return f"outputs within {largest_difference(exact, fast):.0e}"
    return f"{drift(exact, fast).mean:.1%} of the probability moves"
