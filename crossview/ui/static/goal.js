// The goal view: where it comes from, marking an object on it, and the interaction.

import { upload } from "./api.js";
import { clamp, colours, fractionsOf, isInside, outline, paint } from "./canvas.js";
import { $, all, onFile, setText } from "./dom.js";
import { game, on, send } from "./link.js";
import { choices } from "./toolbar.js";
import { drawView } from "./view.js";
import "./camera.js";

const LEAST_DRAG_PIXELS = 6;

const canMark = () => Boolean(game.state?.takes_goals && game.state.episode);
const drawGoal = () => paint($("goal"), game.state?.goal && game.pictures.goal);

/** Takes clicks and boxes on a canvas. `stepOf` says which of the agent's frames it shows. */
function takeMarks(canvas, redraw, stepOf) {
  let drag = null;
  canvas.addEventListener("pointerdown", (event) => {
    const point = fractionsOf(event, canvas);
    if (!canMark() || event.button !== 0 || !isInside(point)) return;
    // The step is that of the frame on the screen, which the game may have left.
    drag = { point, x: event.clientX, y: event.clientY, box: null, step: stepOf() };
    canvas.setPointerCapture(event.pointerId);
    send("pause");
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!drag) return;
    const least = Math.min(Math.abs(event.clientX - drag.x), Math.abs(event.clientY - drag.y));
    const corner = fractionsOf(event, canvas).map((value) => clamp(value));
    drag.box = least < LEAST_DRAG_PIXELS ? null : [...drag.point, ...corner];
    const context = redraw();
    if (drag.box) outline(context, drag.box, colours.accent);
  });
  canvas.addEventListener("pointerup", ({ altKey, shiftKey }) => {
    if (!drag) return;
    const { point, box, step } = drag;
    drag = null;
    redraw();
    const click = { [altKey ? "excluded" : "clicks"]: [point], refines: altKey || shiftKey };
    send("mark", { ...(box ? { box } : click), step });
  });
  canvas.addEventListener("pointercancel", () => (drag = null));
}

takeMarks($("goal"), drawGoal, () => null);
takeMarks($("view"), drawView, () => game.state.episode.step);

const look = (source, step = null) => send("look", { source, step });

for (const button of all("[data-source]")) {
  const { source } = button.dataset;
  button.onclick = () => (source === "upload" ? $("upload").click() : look(source));
}

// While the slider is dragged, the next frame is asked for only once the last has come.
let wantedStep = null;
let askedStep = null;
function askForFrame() {
  if (askedStep !== null || wantedStep === null) return;
  [askedStep, wantedStep] = [wantedStep, null];
  look("frame", askedStep);
}
$("history").oninput = () => {
  wantedStep = $("history").valueAsNumber;
  askForFrame();
};
on("close", () => (askedStep = wantedStep = null));

export const showUpload = (file) => upload("api/upload", file, choices.max_upload_bytes);
onFile($("upload"), showUpload);

$("describe").onsubmit = (event) => {
  event.preventDefault();
  send("describe", { text: event.target.elements.text.value });
};

for (const button of all("[data-interaction]")) {
  button.onclick = () => send("go", { interaction: button.dataset.interaction });
}

function note({ goal, episode, plan, busy, running, takes_goals: takesGoals }) {
  if (!goal || !episode) return "";
  if (!takesGoals) return `The task: ${episode.interaction} the marked object.`;
  if (busy) return busy;
  const sought = plan.find(({ state }) => state === "searching");
  if (sought && !goal.masked_by) return `Looking for “${sought.words}” once a second.`;
  if (plan.length && goal.masked_by) {
    if (!goal.is_goal) return `Masked by ${goal.masked_by}. Choose what to do, and it joins the plan.`;
    if (plan.every(({ state }) => state === "waiting")) return "Run plays the plan in place of this goal.";
    const judge = episode.judged ? "" : " Nothing can judge it, so it lasts ten seconds.";
    return `Goal: ${episode.interaction} this.${judge}`;
  }
  if (goal.is_goal && !episode.judged) {
    return `Goal: ${episode.interaction} this. Nothing can judge it${running ? "." : "; Run plays it anyway."}`;
  }
  if (goal.is_goal) return `Goal: ${episode.interaction} this. Click another object to change it.`;
  if (goal.masked_by) {
    const run = goal.next_interaction ? `, or Run to ${goal.next_interaction} it` : "";
    const judge = goal.can_be_judged ? "" : " This game cannot judge a goal of yours.";
    return `Masked by ${goal.masked_by}. Choose what to do${run}.${judge}`;
  }
  if (goal.source === "camera") return "Move with W A S D and the arrows, then click an object.";
  const frame = goal.source === "frame" ? `Step ${goal.step}. ` : "";
  return `${frame}Click an object, or drag a box round it.`;
}

on("update", (state, fresh) => {
  const { goal, episode } = state;
  if (fresh.goal || !goal) drawGoal();
  $("game").classList.toggle("markable", canMark());
  setText($("goal-note"), note(state));
  $("goal-note").hidden = !note(state);
  const offered = { task: goal?.has_task_view, camera: goal?.has_camera };
  for (const button of all("[data-source]")) {
    button.ariaPressed = goal?.source === button.dataset.source;
    button.disabled = offered[button.dataset.source] === false;
  }
  $("interactions").classList.toggle("asking", Boolean(goal?.masked_by) && !goal.is_goal);
  for (const button of all("[data-interaction]")) {
    button.disabled = !goal?.masked_by;
    button.ariaPressed = Boolean(goal?.is_goal) && episode?.interaction === button.dataset.interaction;
  }
  if (goal?.step === askedStep || state.problem) askedStep = null;
  askForFrame();
  if (askedStep === null) {
    $("history").max = episode?.step ?? 0;
    $("history").value = (state.running ? null : goal?.step) ?? episode?.step ?? 0;
  }
});
