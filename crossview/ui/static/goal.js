// The goal view: where it comes from, marking an object on it, and the interaction.

import { post } from "./api.js";
import { clamp, colours, fractionsOf, isInside, outline, paint } from "./canvas.js";
import { $, all, setText, showProblem } from "./dom.js";
import { game, on, send } from "./link.js";
import { choices } from "./toolbar.js";
import "./camera.js";

const LEAST_DRAG_PIXELS = 6;
const canvas = $("goal");
let marks = {};
let drag = null;

const canMark = () => Boolean(game.state?.takes_goals && game.state.episode);
const repaint = () => paint(canvas, game.state?.goal && game.pictures.goal);

function mark(changed, step = null) {
  marks = changed;
  send("mark", { ...marks, step });
}

canvas.onpointerdown = (event) => {
  const point = fractionsOf(event, canvas);
  if (!canMark() || event.button !== 0 || !isInside(point)) return;
  drag = { point, x: event.clientX, y: event.clientY, box: null };
  canvas.setPointerCapture(event.pointerId);
};

canvas.onpointermove = (event) => {
  if (!drag) return;
  const least = Math.min(Math.abs(event.clientX - drag.x), Math.abs(event.clientY - drag.y));
  const corner = fractionsOf(event, canvas).map((value) => clamp(value));
  drag.box = least < LEAST_DRAG_PIXELS ? null : [...drag.point, ...corner];
  const context = repaint();
  if (drag.box) outline(context, drag.box, colours.accent);
};

canvas.onpointerup = (event) => {
  if (!drag) return;
  const { point, box } = drag;
  const kind = event.altKey ? "excluded" : "clicks";
  drag = null;
  if (box) mark({ box });
  else if (event.shiftKey || event.altKey) mark({ ...marks, [kind]: [...(marks[kind] ?? []), point] });
  else mark({ clicks: [point] });
};
canvas.onpointercancel = () => (drag = null);

// A click on the agent's view means the frame on the screen, which the game may have left.
$("view").addEventListener("pointerdown", (event) => {
  const point = fractionsOf(event, $("view"));
  if (canMark() && event.button === 0 && isInside(point)) {
    mark({ clicks: [point] }, game.state.episode.step);
  }
});

function look(source, step = null) {
  marks = {};
  send("look", { source, step });
}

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

$("upload").onchange = async () => {
  const [file] = $("upload").files;
  $("upload").value = "";
  if (!file) return;
  if (file.size > choices.max_upload_bytes) {
    return showProblem(`${file.name} is over the limit of ${choices.max_upload_bytes / 1e6} MB.`);
  }
  marks = {};
  showProblem(null);
  await post("api/upload", file);
};

$("describe").onsubmit = (event) => {
  event.preventDefault();
  marks = {};
  send("describe", { text: event.target.elements.text.value });
};

for (const button of all("[data-interaction]")) {
  button.onclick = () => send("go", { interaction: button.dataset.interaction });
}

function note({ goal, episode, busy, takes_goals: takesGoals }) {
  if (!goal || !episode) return "";
  if (!takesGoals) return `The task: ${episode.interaction} the marked object.`;
  if (busy) return busy;
  if (goal.is_goal) return `Goal: ${episode.interaction} this. Click another object to change it.`;
  if (goal.masked_by) return `Masked by ${goal.masked_by}. Now choose what to do, below.`;
  if (goal.source === "camera") return "Move with W A S D and the arrows, then click an object.";
  const frame = goal.source === "frame" ? `Step ${goal.step}. ` : "";
  return `${frame}Click an object, or drag a box round it.`;
}

let lastSerial = null;

on("update", (state, fresh) => {
  const { goal, episode } = state;
  if (fresh.goal || !goal) repaint();
  if (episode?.serial !== lastSerial || goal?.masked_by === null) marks = state.busy ? marks : {};
  lastSerial = episode?.serial;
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
