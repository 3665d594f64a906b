"""The ROCKET-2 paper's Figures 6, 8 and 9, in Doom.

Each is one call, which takes a policy or anything that ``Rocket2Policy.load`` opens.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.core.charts import new_chart, png_of
from benchmarks.core.clips import draw_frame
from benchmarks.core.sections import Figure
from benchmarks.experiments.analyses.tracer import Step, Tracer
from envwrappers import FIRST_EVALUATION_SEED, Goal
from envwrappers.base import Info, Observation, goal_observation
from envwrappers.doom import DoomEnv
from envwrappers.doom.tasks.scene import Camera, Scene
from envwrappers.rollout import Rollout
from envwrappers.runtime.progress import track
from envwrappers.tasks import LANDMARK_OFFSET
from policies import Rocket2Policy

_MAGENTA = "#ff00aa"
_STRIP_FRAMES = 5
_ARROW_UNITS = 55


@dataclass(frozen=True)
class _Run:
    """A played episode. ``frames`` are the agent's views, with its predictions drawn on."""

    first_obs: Observation
    scene: Scene
    steps: Sequence[Step]
    frames: Sequence[np.ndarray]
    last_info: Info

    @property
    def outcome(self) -> str:
        verdict = (self.last_info["failure"] or "success").replace("_", " ")
        return f"{verdict} after {len(self.steps)} steps"


def attention_figure(
    policy: Rocket2Policy | str | Path,
    task: str = "interact_chest",
    seed: int = FIRST_EVALUATION_SEED,
    viewpoint: str = "side",
) -> Figure:
    """Draw where each banner of the first frame attends in the goal view."""
    policy = _loaded(policy)
    with DoomEnv(task, viewpoint=viewpoint, instance_masks=True) as env:
        obs, info = env.reset(seed=seed)
    here, there = info["instances"], info["goal_instances"]
    banners = [number for number in np.unique(here) if number > LANDMARK_OFFSET]
    if not banners:
        raise ValueError(f"The first frame of {task} shows no banner from {viewpoint!r}.")
    figure, panels = new_chart(4.4, 2, len(banners))
    height, width = there.shape
    for banner, above, below in zip(banners, panels, panels[len(banners) :], strict=False):
        attention = policy.landmark_attention(obs, here == banner)
        _show(above, obs["pov"], "agent's view: a banner", here == banner, "white")
        title = "goal view: its attention" + ("" if banner in there else " (banner not in view)")
        _show(below, obs["goal_view"] // 2, title, there == banner, "white")
        strength = attention / attention.max()
        extent = (-0.5, width - 0.5, height - 0.5, -0.5)
        below.imshow(strength, "autumn", alpha=0.85 * strength, extent=extent, vmin=0)
    caption = (
        f"{task}, seed {seed}. Each column outlines one banner in both views. Below, the brighter "
        "a patch, the more the banner's patches of the agent's view attend to it."
    )
    return Figure("attention", png_of(figure), caption)


def paths_figure(
    policy: Rocket2Policy | str | Path,
    task: str = "navigate_village",
    seed: int = FIRST_EVALUATION_SEED,
    viewpoint: str = "hidden",
    runs: int = 4,
) -> Figure:
    """Draw several runs of one scene from above, coloured by the visibility score."""
    if runs < 1:
        raise ValueError(f"runs must be at least 1, not {runs}.")
    policy = _loaded(policy)
    with DoomEnv(task, viewpoint=viewpoint) as env:
        played = [_play(policy, env, seed, seed + run) for run in track(range(runs), "Paths")]
    figure, panels = new_chart(5.6)
    panels[0].remove()
    panel = figure.subplot_mosaic("MG;MS")
    scene, obs = played[0].scene, played[0].first_obs
    _draw_map(panel["M"], scene, viewpoint)
    _show(panel["G"], obs["goal_view"], "goal view", obs["goal_mask"], _MAGENTA)
    for number, run in enumerate(played, 1):
        east, north = [step.x for step in run.steps], [step.y for step in run.steps]
        scores = [step.visibility for step in run.steps]
        panel["M"].plot(east, north, color="grey", linewidth=0.5, zorder=3)
        dots = panel["M"].scatter(east, north, 9, scores, vmin=0, vmax=1, zorder=4)
        [line] = panel["S"].plot(scores, linewidth=1.2, label=f"run {number}: {run.outcome}")
        truth = [step.target_visible for step in run.steps]
        row = np.where(truth, 1 + 0.16 * number / runs, np.nan) + 0.03
        panel["S"].plot(row, color=line.get_color(), linewidth=2.5)
    figure.colorbar(dots, ax=panel["M"], label="visibility score", shrink=0.6)
    panel["S"].set(xlabel="step", ylabel="visibility score", yticks=[0, 0.5, 1], ylim=(-0.03, 1.25))
    panel["S"].legend(fontsize=8, loc="lower right")
    caption = (
        f"{task}, seed {seed}, with other random draws in each run. The bars above the scores mark "
        "the steps on which the engine showed the target."
    )
    return Figure("paths", png_of(figure), caption)


def other_episode_figure(
    policy: Rocket2Policy | str | Path,
    task: str = "tool_fire",
    seed: int = FIRST_EVALUATION_SEED,
    viewpoint: str = "side",
    goal_seed: int | None = None,
    goal_task: str | None = None,
) -> Figure:
    """Film a run whose goal comes from another scene: by default the next seed of the same task."""
    policy = _loaded(policy)
    goal_seed, goal_task = seed + 1 if goal_seed is None else goal_seed, goal_task or task
    with DoomEnv(goal_task, viewpoint=viewpoint) as env:
        env.reset(seed=goal_seed)
        goal = env.goal
    with DoomEnv(task, viewpoint=viewpoint) as env:
        run = _play(policy, env, seed, seed, shown=goal)
    figure, (first, *rest) = new_chart(4.6, 2, 3)
    _show(first, goal.view, f"goal from {goal_task}, seed {goal_seed}", goal.mask, _MAGENTA)
    shown = np.linspace(0, len(run.frames) - 1, _STRIP_FRAMES).round().astype(int)
    for step, panel in zip(shown, rest, strict=True):
        _show(panel, run.frames[step], f"step {step}")
    # The judge still wants this scene's own target, which the goal does not name.
    if events := run.last_info["events"]:
        ending = f"It acted on: {events[-1]['object'] or 'the ground'}"
    elif run.last_info["failure"] in (None, "wrong_target"):
        ending = "It arrived at a look-alike"
    else:
        ending = f"It ended in {run.last_info['failure']}"
    caption = f"{task}, seed {seed}, with a goal that is not in it. {ending}."
    return Figure("other_episode", png_of(figure), caption)


def _loaded(policy: Rocket2Policy | str | Path) -> Rocket2Policy:
    return Rocket2Policy.load(policy) if isinstance(policy, str | Path) else policy


def _play(
    policy: Rocket2Policy, env: DoomEnv, seed: int, policy_seed: int, shown: Goal | None = None
) -> _Run:
    tracer = Tracer(policy, env)
    rollout = Rollout(env, seed)
    if shown:  # Only the picture changes, since no judge could follow a goal from elsewhere.
        env.show_goal(shown)
        rollout.obs |= goal_observation(env.goal)
    tracer.reset(seed=policy_seed)
    first_obs = rollout.obs
    frames = [
        np.hsplit(draw_frame(step.seen, tracer.last_inference), 2)[1].copy()
        for step in rollout.run(tracer.act)
    ]
    return _Run(first_obs, tracer.level.world.scene, tracer.steps, frames, rollout.info)


def _show(
    panel: Any, image: np.ndarray, title: str, mask: np.ndarray | None = None, colour: str = ""
) -> None:
    panel.imshow(image)
    panel.set_title(title, fontsize=9)
    panel.set_axis_off()
    if mask is not None and mask.any():
        panel.contour(mask, [0.5], colors=colour, linewidths=1, zorder=5)


def _draw_map(panel: Any, scene: Scene, viewpoint: str) -> None:
    def mark(places: Sequence[Any], label: str, **look: Any) -> None:
        if places:
            panel.scatter(*zip(*places, strict=True), label=label, zorder=2, **look)

    def camera(place: Camera, label: str, colour: str) -> None:
        heading = np.radians(place.heading_degrees)
        ahead = _ARROW_UNITS * np.array([np.cos(heading), np.sin(heading)])
        panel.arrow(place.x, place.y, *ahead, width=4, head_width=18, color=colour)
        mark([place[:2]], label, color=colour)

    for plot in (plot for site in scene.sites for plot in site.plots):
        panel.fill(*zip(*plot.outline, strict=True), color="#e4dcc8")
    for index, barrier in enumerate(scene.barriers):
        label = None if index else "barrier"
        panel.fill(*zip(*barrier.outline(), strict=True), color="#7b7f87", label=label)
    sites = [site.middle for site in scene.sites]
    mark([sites.pop(scene.target)], "target", marker="*", s=260, color=_MAGENTA)
    mark(sites, "look-alike", marker="*", s=260, color="#b9bdc4")
    mark([(each.x, each.y) for each in scene.bystanders], "bystander", marker="x", color="grey")
    mark([(each.x, each.y) for each in scene.landmarks], "banner", marker="^", color="#e08a1e")
    camera(scene.cameras[viewpoint], "goal camera", "#3b73b9")
    camera(scene.hidden_start if viewpoint == "hidden" else scene.start, "start", "black")
    panel.set_aspect("equal", adjustable="datalim")
    panel.set(xticks=[], yticks=[])
    panel.legend(fontsize=8, ncols=4, loc="upper center", bbox_to_anchor=(0.5, 0), frameon=False)
