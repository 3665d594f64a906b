"""A full-size ROCKET-2 step, by each of our paths and by ONNX Runtime, against the release's way.

Every contender attends over a whole window from the first step, so the memory need not be full.
"""

from __future__ import annotations

import functools
import importlib.util
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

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
from policies import Rocket2Policy
from policies.exported import ExportedPolicy, export_policy
from policies.fast.precision import Precision, is_native

_CPU_TARGETS: dict[Precision, float] = {"float32": 1.5, "bfloat16": 10.0}
_ONNX = "ONNX Runtime"
_PRODUCTS = re.compile(r"linear_pointwise$|::(add|b)?mm$|flash_attention")


def measure(conditions: Conditions) -> Iterator[Row]:
    device = torch.device(conditions.device)
    on_cpu = device.type == "cpu"
    size, rounds = (SMALL, 2) if conditions.small else (Size(), 15 if on_cpu else 100)
    precisions = [*_CPU_TARGETS]
    tensors = random_tensors(size)
    release = ReleasedRocket2(tensors, conditions.device)
    ours = load_policies(tensors, conditions.device, precisions)
    policies: dict[str, Rocket2Policy | ExportedPolicy] = {x: ours[x] for x in precisions}
    if on_cpu and _has_onnx():
        [policies[_ONNX]] = map(_exported, track([ours["float32"]], "Exporting to ONNX"))
    emulated = [each for each in precisions if not is_native(each, device)]
    [episode] = doom_episodes(1, rounds + 1)
    actions = _random_actions(rounds + 1)
    outputs: dict[str, list[Outputs]] = {name: [] for name in ("release", *policies)}

    def step_release(step: int) -> None:
        outputs["release"].append(release.infer(episode[step], actions[step]))

    def act(name: str, step: int) -> None:
        policies[name].act(episode[step], actions[step])
        outputs[name].append(vars(policies[name].last_inference))

    contenders = {name: functools.partial(act, name) for name in policies}
    native = {name: each for name, each in contenders.items() if name not in emulated}
    times_ms = median_ms("ROCKET-2", {"release": step_release} | native, rounds)
    targets: dict[str, float] = {x: _CPU_TARGETS[x] for x in precisions if on_cpu}
    for name, contender in contenders.items():
        if name in native:
            fast_ms, target = times_ms[name], targets.get(name)
            remark = _agreement(name, outputs["release"], outputs[name])
            if target:
                remark += f"; products take {_share_in_products(contender):.0%} of the step"
        else:  # Emulation can take many seconds a step.
            fast_ms = median_ms(name, {name: contender}, 1)[name]
            target, remark = None, f"emulated, as the device has no {name}; one step"
        yield Row(f"ROCKET-2, {name}", "step", times_ms["release"], fast_ms, target, remark)


def _has_onnx() -> bool:
    return all(map(importlib.util.find_spec, ("onnx", "onnxscript", "onnxruntime")))


def _exported(policy: Rocket2Policy) -> ExportedPolicy:
    with tempfile.TemporaryDirectory(prefix="crossview-") as folder:
        export_policy(policy, file := Path(folder, "agent.onnx"))
        return ExportedPolicy.load(file)


def _random_actions(count: int) -> list[Action]:
    codes = np.random.default_rng(1).integers([BUTTON_CLASSES, CAMERA_CLASSES], size=(count, 2))
    return [decode_action(*pair) for pair in codes.tolist()]


def _share_in_products(step: Callable[[int], None]) -> float:
    """Profile a few steps. What the matrix products leave is all that our own code could save."""
    with torch.autograd.profiler.profile() as profile, torch.profiler.record_function("steps"):
        for number in range(3):
            step(number)
    times = {event.key: event.self_cpu_time_total for event in profile.key_averages()}
    return sum(time for name, time in times.items() if _PRODUCTS.search(name)) / sum(times.values())


def _agreement(name: str, exact: Sequence[Outputs], fast: Sequence[Outputs]) -> str:
    moved = drift(exact, fast)
    same = f"the likeliest action stays in {moved.same_likeliest:.0%} of {moved.steps} steps"
    if name in ("float32", _ONNX):
        return f"outputs within {largest_difference(exact, fast):.0e}; {same}"
    return f"{moved.mean:.1%} of the probability moves; {same}"
