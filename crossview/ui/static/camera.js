// Moves Doom's second camera, by the keyboard or the pad on the goal view.

import { $, all } from "./dom.js";
import { game, on, send } from "./link.js";

const STEP_MS = 50;
const TURN_DEGREES = 4;
const WALKS = { KeyW: "forward", KeyS: "back", KeyA: "left", KeyD: "right" };
const TURNS = {
  KeyQ: [0, -1], ArrowLeft: [0, -1], KeyE: [0, 1], ArrowRight: [0, 1],
  ArrowUp: [-0.5, 0], ArrowDown: [0.5, 0],
};

const held = new Set();
const tapped = new Set();
let awaitingPicture = false;

// Once its view is the goal, the camera stands still.
const canMove = (goal) => goal?.source === "camera" && !goal.is_goal;
const isInUse = () => !$("game").hidden && canMove(game.state?.goal);

function press(code) {
  held.add(code);
  tapped.add(code);
}

function release() {
  held.clear();
  tapped.clear();
}

setInterval(() => {
  if (awaitingPicture || !(held.size || tapped.size)) return;
  const codes = [...new Set([...held, ...tapped])];
  const turn = (axis) => codes.reduce((sum, code) => sum + (TURNS[code]?.[axis] ?? 0), 0);
  tapped.clear();
  awaitingPicture = true;
  send("move_camera", {
    held: codes.flatMap((code) => WALKS[code] ?? []),
    turn: [TURN_DEGREES * turn(0), TURN_DEGREES * turn(1)],
  });
}, STEP_MS);

addEventListener("keydown", (event) => {
  const isOurs = event.code in WALKS || event.code in TURNS;
  const isShortcut = event.ctrlKey || event.metaKey || event.altKey;
  if (!isInUse() || !isOurs || isShortcut || event.target.matches("input, select")) return;
  event.preventDefault();
  press(event.code);
});
addEventListener("keyup", (event) => held.delete(event.code));
addEventListener("blur", release);

for (const button of all("[data-move]")) {
  const code = button.dataset.move;
  button.onpointerdown = () => press(code);
  button.onpointerup = button.onpointerleave = button.onpointercancel = () => held.delete(code);
  button.onclick = (event) => event.detail === 0 && tapped.add(code); // Enter, not the mouse.
}

on("close", release);
on("update", (state) => {
  awaitingPicture = false;
  $("camera-pad").hidden = !canMove(state.goal);
  if (!isInUse() || state.problem) release();
});
