// The player's view, with the policy's prediction and the episode's outcome.

import { clamp, colours, dot, outline, paint } from "./canvas.js";
import { $, setText, showOutcome } from "./dom.js";
import { game, on } from "./link.js";

export function drawView() {
  const { episode } = game.state;
  const context = paint($("view"), episode && game.pictures.frame);
  if (episode) drawPrediction(context, episode);
  return context;
}

function drawPrediction(context, { point, box, visibility }) {
  if (!point || visibility < 0.5) return;
  const { width, height } = context.canvas;
  const [x, y] = [clamp(point[0]) * width, clamp(point[1]) * height];
  outline(context, box, colours.mark);
  dot(context, x, y, width / 128, "white");
  dot(context, x, y, width / 200, colours.mark);
}

/** An outcome belongs to the goal that was played, so it does not stand beside another mask. */
function showEnding({ episode, goal }) {
  const outcome = goal?.masked_by && !goal.is_goal ? null : episode?.outcome;
  const more = outcome === "not judged" ? `. Return: ${Number(episode.return.toFixed(2))}` : "";
  showOutcome($("outcome"), outcome, more);
}

/** Which card stands beside the view. */
function companion({ setup, copies, goal, takes_goals: takesGoals }) {
  if (setup.mode === "steer" && copies) return "demo-card";
  return takesGoals || goal?.source === "task" ? "goal-card" : "help-card";
}

on("update", (state) => {
  const { episode, setup } = state;
  $("game").ariaBusy = Boolean(state.busy);
  Object.assign($("game").dataset, { mode: setup.mode, episode: episode?.serial ?? "" });
  drawView();
  setText($("view-title"), setup.mode === "play" ? "Your view" : "Agent’s view");
  const ignores = setup.mode === "play" ? "" : " This player takes none.";
  setText($("no-goal"), `This task shows no goal.${ignores}`);
  setText($("aim"), state.aim ?? "");
  const limit = episode?.step_limit ? ` of ${episode.step_limit}` : "";
  setText($("step-count"), episode ? `step ${episode.step}${limit}` : "");
  showEnding(state);
  for (const card of ["goal-card", "demo-card", "help-card"]) {
    $(card).hidden = card !== companion(state);
  }
});
