"""The demonstrations of a run: chosen, described for resuming, and decoded once into its cache."""

from __future__ import annotations

import functools
import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from envwrappers.codec import STILL_CAMERA_INDEX, encode_action
from envwrappers.demos import Demo
from envwrappers.runtime.identity import code_digest, identity_of
from envwrappers.runtime.progress import track
from policies.selection import select_demos
from policies.training.cache import Arrays, is_whole, read_entry, write_entry
from policies.training.distributed import SINGLE_PROCESS, ProcessGroup, launched_group
from policies.tuning.settings import ImitatorSettings, NullActions
from policies.vpt.network import VPTNetwork

#: Turns one demonstration's frames, in chunks of (steps, height, width, 3), into a row per step.
Converter = Callable[[Iterable[np.ndarray]], Iterable[np.ndarray]]

_CHUNK_STEPS = 32
_OPEN_ENTRIES = 32  # Mapping one anew for each of BC's lanes would take a sixth of an update.
_NULL_ACTION = (0, STILL_CAMERA_INDEX)


def chosen_demos(folder: str | Path, settings: ImitatorSettings) -> list[Demo]:
    selection = select_demos(folder, settings.keep)
    if launched_group().is_main:
        selection.report()
    return selection.demos[: settings.limit]


def describe_run(
    settings: ImitatorSettings, base: VPTNetwork, demos: Sequence[Demo]
) -> dict[str, Any]:
    """Return the settings, with digests of the starting weights and of the demonstrations."""
    weights = hashlib.sha256()
    for tensor in base.state_dict().values():
        weights.update(tensor.cpu().contiguous().numpy().data)
    # Some finished runs know their demonstrations only by this sample of each.
    recordings = hashlib.sha256("\n".join(demo.sampled_fingerprint for demo in demos).encode())
    return {
        # The digests say what ``keep`` came to, so giving it need not stop a run from resuming.
        **{name: value for name, value in asdict(settings).items() if name != "keep"},
        "base": str(settings.base),
        "base_digest": weights.hexdigest()[:16],
        "demonstrations": len(demos),
        "demonstrations_digest": recordings.hexdigest()[:16],
        "demonstrations_contents": identity_of([demo.fingerprint for demo in demos]),
    }


class DecodedDemos:
    """Each step's row, such as a small frame or a latent, and its (buttons, camera) classes.

    Making it decodes the demonstrations that the folder lacks. A group's main process does that.

    Attributes:
        lengths: the steps in each demonstration.
    """

    def __init__(
        self,
        folder: Path,
        demos: Sequence[Demo],
        convert: Converter,
        nulls: NullActions,
        group: ProcessGroup = SINGLE_PROCESS,
    ) -> None:
        self._entries = [folder / str(number) for number in range(len(demos))]
        self._open = functools.lru_cache(_OPEN_ENTRIES)(read_entry)
        if group.is_main:
            # This is the code that pairs the frames with the actions.
            code = code_digest("envwrappers.demos", "envwrappers.codec", __name__)
            for demo, entry in zip(
                track(demos, "Reading demonstrations"), self._entries, strict=True
            ):
                if not is_whole(entry, code):
                    skips_nulls = nulls == "skip" or (nulls == "auto" and not demo.metadata)
                    write_entry(entry, _chunks(demo, convert, skips_nulls), code)
        group.barrier()
        self.lengths = [len(read_entry(entry)["actions"]) for entry in self._entries]
        if not any(self.lengths):
            raise ValueError("The demonstrations hold no readable step that does anything.")

    def read(self, number: int, start: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows and classes of up to ``count`` steps of a demonstration that has any."""
        entry, steps = self._open(self._entries[number]), slice(start, start + count)
        return entry["rows"][steps].copy(), entry["actions"][steps].copy()


def _chunks(demo: Demo, convert: Converter, skips_nulls: bool) -> Iterator[Arrays]:
    actions: list[tuple[int, int]] = []

    def frames() -> Iterator[np.ndarray]:
        for step in demo.steps():
            classes = encode_action(step.action)
            if not (skips_nulls and classes == _NULL_ACTION):
                actions.append(classes)
                yield step.frame

    stream = frames()
    chunks = iter(lambda: list(itertools.islice(stream, _CHUNK_STEPS)), [])
    for rows in convert(map(np.stack, chunks)):
        yield {"rows": rows}
    yield {"actions": np.array(actions, np.int64).reshape(-1, 2)}
