// The player's view, with the policy's prediction and the episode's outcome.

import { clamp, colours, dot, outline, paint } from "./canvas.js";
import { $, setText } from "./dom.js";
import { game, on } from "./link.js";

const OUTCOMES = {
  success: "Success",
  timeout: "Out of steps",
  wrong_target: "Acted on the wrong object",
  stopped: "Stopped",
  crashed: "The game failed. Reset starts it again",
};

function drawPrediction(context, { point, box, visibility }) {
  if (!point || visibility < 0.5) return;
  const { width, height } = context.canvas;
  const [x, y] = [clamp(point[0]) * width, clamp(point[1]) * height];
  outline(context, box, colours.mark);
  dot(context, x, y, width / 128, "white");
  dot(context, x, y, width / 200, colours.mark);
}

function outcomeText({ outcome, judged }) {
  if (judged === false && outcome === "wrong_target") {
    return "Ended by the task’s judge, which does not follow this goal";
  }
  return OUTCOMES[outcome] ?? `Ended: ${outcome.replaceAll("_", " ")}`;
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
  const context = paint($("view"), episode && game.pictures.frame);
  if (episode) drawPrediction(context, episode);
  setText($("view-title"), setup.mode === "play" ? "Your view" : "Agent’s view");
  setText($("help-title"), setup.mode === "play" ? "Controls" : "Goal view");
  const limit = episode?.step_limit ? ` of ${episode.step_limit}` : "";
  setText($("step-count"), episode ? `step ${episode.step}${limit}` : "");
  $("outcome").hidden = !episode?.outcome;
  if (episode?.outcome) setText($("outcome"), outcomeText(episode));
  $("outcome").classList.toggle("success", episode?.outcome === "success");
  for (const card of ["goal-card", "demo-card", "help-card"]) {
    $(card).hidden = card !== companion(state);
  }
});
