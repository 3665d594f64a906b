"""Draws a batch: its slots on the host, and then its pictures on the device.

Every batch has the same shapes, and the device's part reads no value, so a GPU can replay it.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from policies.rocket2.fusion import FusionVision, Glimpse
from policies.rocket2.training.general.batches import EARLIER_GOAL_STEPS, Episodes, draw_verb
from policies.rocket2.training.general.pairs import VIEWS, Pairs, Pictures, pairs_in
from policies.rocket2.training.general.store import Scene, objects_labelled
from policies.rocket2.training.objective import Labels
from policies.rocket2.training.streaming import altering
from policies.rocket2.training.streaming.settings import MAX_STEPS, StreamingSettings
from policies.rocket2.training.streaming.store import Store

_FRAMES, _OTHER_PAIRS = 5, 3
_PAIRED_EPISODE_SHARE = 0.2
_OWN_GOAL_SHARE = 0.6
_CROPPED_SHARE, _CROPPED_GOAL_SHARE = 0.35, 0.2
_SHORT_EPISODE_STEPS = 36
# An episode's frames are much alike, so their gradient is far noisier than that of as many pairs.
_SHARE_REACHING_THE_FUSION = 0.25

_Array = TypeVar("_Array", np.ndarray, Tensor)


class Slots(NamedTuple, Generic[_Array]):
    """A batch, as whole numbers. The episodes' frames lie end to end.

    Attributes:
        paired: (scene, picture) slots.
        goals: (episode,) slots.
        frames: (frame,) slots.
        owners: (frame,) the episode of each.
        steps: (episode, step) indices of frames, after any of an earlier goal.
        real: (episode, step); 0 on padding and before the goal.
    """

    paired: _Array
    paired_verbs: _Array
    goals: _Array
    verbs: _Array
    frames: _Array
    owners: _Array
    steps: _Array
    real: _Array


def empty_slots(settings: StreamingSettings) -> Slots[np.ndarray]:
    scenes, frames = settings.scenes_per_update, settings.frames_per_update
    episodes = math.ceil(frames / _SHORT_EPISODE_STEPS)
    steps = episodes, min(frames, MAX_STEPS) + EARLIER_GOAL_STEPS[1]
    shapes = (scenes, VIEWS + _FRAMES), scenes, episodes, episodes, frames, frames, steps, steps
    return Slots(*(np.zeros(shape, np.int64) for shape in shapes))


def draw_slots(
    store: Store, settings: StreamingSettings, rng: np.random.Generator
) -> Slots[np.ndarray]:
    slots = empty_slots(settings)
    for row, (kind, which) in enumerate(rng.random((len(slots.paired), 2)).tolist()):
        scenes = store.episodes if kind < _PAIRED_EPISODE_SHARE else store.tours
        scene = scenes[int(which * len(scenes))]
        views, frames = np.split(scene.rows["slot"], [scene.views])
        slots.paired[row, :VIEWS] = _some(views, VIEWS, rng)
        slots.paired[row, VIEWS:] = _some(frames, _FRAMES, rng)
        slots.paired_verbs[row] = scene.verb
    drawn = [store.episodes[x] for x in rng.integers(len(store.episodes), size=len(slots.goals))]
    _lay_out(drawn, slots, settings.goal_change_share, rng)
    return slots


def _some(items: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """None comes twice unless there are too few."""
    return rng.permutation(items).take(np.arange(count), mode="wrap")


def _lay_out(
    episodes: Sequence[Scene], slots: Slots[np.ndarray], changes: float, rng: np.random.Generator
) -> None:
    """Fill in as many episodes as fit. The last is cut short."""
    # The gradients of padding are zeros, which queue up if all are added to one frame.
    slots.steps[:] = np.arange(slots.steps.size).reshape(slots.steps.shape) % len(slots.frames)
    before = np.arange(start := 0)
    for row, scene in enumerate(episodes):
        frames = scene.rows["slot"][scene.views :][: len(slots.frames) - start]
        if not len(frames):
            break
        goals = scene.rows["slot"][np.flatnonzero(scene.rows["visible"][: scene.views + 1])]
        is_own = rng.random() < _OWN_GOAL_SHARE
        slots.goals[row] = scene.rows["slot"][0] if is_own else rng.choice(goals)
        slots.verbs[row] = draw_verb(scene, rng)
        own = start + np.arange(len(frames))
        slots.frames[own], slots.owners[own] = frames, row
        earlier_steps = rng.integers(*EARLIER_GOAL_STEPS) * (rng.random() < changes)
        earlier = before[max(len(before) - earlier_steps, 0) :]
        end = len(earlier) + len(own)
        slots.steps[row, :end], slots.real[row, len(earlier) : end] = np.append(earlier, own), 1
        before, start = own, start + len(own)


@torch.no_grad()
def pairs_of(store: Store, slots: Slots[Tensor], vision: FusionVision) -> Pairs:
    """Call it under autocast."""
    (scenes, count), at, device = slots.paired.shape, slots.paired.flatten(), slots.paired.device
    with torch.autocast(device.type, enabled=False):
        mirrored = (torch.rand(scenes, device=device) < 0.5).repeat_interleave(count)
        colours = altering.draw_colours(scenes, device).repeat_interleave(count, 0)
        crops = altering.draw_crops(len(at), _CROPPED_SHARE, device)
        views, objects = _altered(store, at, mirrored, colours, crops)
        labels = altering.labels_of(objects, objects_labelled(vision), vision.mask_size)
        points = altering.cropped_points(altering.mirrored_where(store.points[at], mirrored), crops)
        # A crop moves the crosshair, and so the teacher's actions would be wrong.
        teacher = store.teacher[at, mirrored.long()].masked_fill(crops[:, :1, None] < 1, -1)
    parts = vision.frozen_features(views), views, *labels, teacher, points.flatten(1, 2)
    pictures = Pictures(*(part.unflatten(0, (scenes, count)) for part in parts))
    uniform = functools.partial(torch.rand, device=device)
    return pairs_in(pictures, slots.paired_verbs, _OTHER_PAIRS, uniform)


def episodes_of(
    store: Store, slots: Slots[Tensor], vision: FusionVision, summary_dropout: float
) -> Episodes:
    """Return them as the fusion now sees them, with its gradient. Call it under autocast."""
    count, device, owners = len(slots.goals), slots.goals.device, slots.owners
    with torch.autocast(device.type, enabled=False):
        mirrored = torch.rand(count, device=device) < 0.5
        colours = altering.draw_colours(count, device)
        crops = altering.draw_crops(count, _CROPPED_GOAL_SHARE, device)
        goal_views, goal_objects = _altered(store, slots.goals, mirrored, colours, crops)
        views, objects = _altered(store, slots.frames, mirrored[owners], colours[owners])
        goal_masks, _, is_marked = altering.labels_of(goal_objects, 1, vision.mask_size)
        masks, places, visible = (x[:, 0] for x in altering.labels_of(objects, 1, vision.mask_size))
    patches = vision.encode_views(torch.cat([goal_views, views]))
    goal_patches, patches = patches.split([count, len(views)])
    goals = vision.encode_goals(goal_patches, goal_masks[:, 0]).index_select(0, owners)
    code, logits, votes, _ = vision.glimpse(patches[:, None], goals)
    kept = F.dropout(code.new_ones(count, vision.summary_size), summary_dropout)
    code = code * F.pad(kept, (0, code.shape[-1] - kept.shape[-1]), value=1)[owners, None]

    def by_step(values: Tensor) -> Tensor:
        return values.index_select(0, slots.steps.flatten()).unflatten(0, slots.steps.shape)

    def damped(x: Tensor) -> Tensor:
        return by_step(x.detach().lerp(x, _SHARE_REACHING_THE_FUSION)[:, 0])

    heat_map = (None, None) if logits is None or votes is None else (damped(logits), damped(votes))
    verbs, sides, real = slots.verbs[owners], mirrored[owners].long(), slots.real.bool()
    previous = by_step(store.previous_actions[slots.frames, sides])
    # After a change of goal, the agent is still doing what ended the one before.
    is_change = F.pad(real[:, 1:] & ~real[:, :-1], (1, 0))
    actions = store.teacher[slots.frames, sides, verbs].long().clamp(min=0)
    return Episodes(
        Glimpse(damped(code), *heat_map),
        by_step(verbs),
        torch.where(is_change[..., None], previous.roll(1, 1), previous),
        real & is_marked,  # A crop may have left the object out.
        Labels(*map(by_step, (actions, visible, places, masks))),
    )


def _altered(
    store: Store, slots: Tensor, mirrored: Tensor, colours: Tensor, crops: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    views, objects = (
        altering.mirrored_where(x.index_select(0, slots), mirrored)
        for x in (store.views, store.objects)
    )
    views = altering.recoloured(views, colours)
    if crops is None:
        return views, objects
    return altering.cropped_views(views, crops), altering.cropped_objects(objects, crops)
