// A person's keyboard and mouse.

import { clamp } from "./canvas.js";
import { $, person, setText } from "./dom.js";
import { game, on, send } from "./link.js";

// Minecraft's default sensitivity, which is also that of BASALT's recorder.
const DEGREES_PER_COUNT = 0.15;
const MAX_DEGREES = 180;
const SLOTS = 9;
const SPEED_KEY = "crossview.mouse-speed";
// Keys go by their place on the keyboard, whatever its layout.
const BINDINGS = {
  KeyW: "forward", KeyS: "back", KeyA: "left", KeyD: "right", Space: "jump",
  ShiftLeft: "sneak", ShiftRight: "sneak", ControlLeft: "sprint", ControlRight: "sprint",
  KeyR: "sprint", KeyE: "inventory", KeyQ: "drop", KeyF: "swapHands", Backquote: "ESC",
  Mouse0: "attack", Mouse1: "pickItem", Mouse2: "use",
};
for (let slot = 1; slot <= SLOTS; slot++) BINDINGS[`Digit${slot}`] = `hotbar.${slot}`;

const view = $("view");
const held = new Set();
let slot = 1;
let wasRunning = false;

const isLocked = () => document.pointerLockElement === view;
const canPlay = ({ setup, episode }) => setup.mode === "play" && episode && !episode.outcome;

function sendControls(turn = [0, 0]) {
  send("controls", { held: [...held].map((code) => BINDINGS[code]), turn });
}

function setHeld(code, isDown, event) {
  if (!isLocked() || !(code in BINDINGS)) return;
  event.preventDefault();
  if (held.has(code) === isDown) return; // The keyboard's own repeat.
  if (code.startsWith("Digit") && isDown) slot = Number(code.at(-1));
  held[isDown ? "add" : "delete"](code);
  sendControls();
}

/** Pausing also releases every key on the server. */
function letGo() {
  held.clear();
  if (game.state?.setup.mode === "play") send("pause");
  if (isLocked()) document.exitPointerLock();
}

addEventListener("keydown", (event) => setHeld(event.code, true, event));
addEventListener("keyup", (event) => setHeld(event.code, false, event));
addEventListener("mousedown", (event) => setHeld(`Mouse${event.button}`, true, event));
addEventListener("mouseup", (event) => setHeld(`Mouse${event.button}`, false, event));
addEventListener("contextmenu", (event) => isLocked() && event.preventDefault());
addEventListener("mousemove", ({ movementX, movementY }) => {
  if (!isLocked() || !(movementX || movementY)) return;
  const gain = DEGREES_PER_COUNT * $("sensitivity").valueAsNumber;
  sendControls([movementY, movementX].map((counts) => clamp(counts * gain, -MAX_DEGREES, MAX_DEGREES)));
});
view.addEventListener("wheel", (event) => {
  if (!isLocked() || !event.deltaY) return;
  const code = `Digit${((slot - 1 + Math.sign(event.deltaY) + SLOTS) % SLOTS) + 1}`;
  for (const isDown of [true, false]) setHeld(code, isDown, event);
});

view.addEventListener("click", async () => {
  if (!game.state || !canPlay(game.state) || isLocked()) return;
  document.activeElement.blur();
  // Browsers refuse for a moment after Esc. The invitation stays, and another click works.
  await view.requestPointerLock()?.catch(() => {});
});
document.addEventListener("pointerlockchange", () => {
  if (!isLocked()) return letGo();
  if (game.state.episode?.step === 0) slot = 1;
  send("run");
});
addEventListener("blur", letGo);
// On macOS, a key that comes up while Command is down is never reported.
addEventListener("keydown", (event) => event.key === "Meta" && isLocked() && letGo());
document.addEventListener("visibilitychange", letGo);
// Sprinting forward is Ctrl+W, which no page may catch. This at least makes the browser ask.
addEventListener("beforeunload", (event) => isLocked() && held.size && event.preventDefault());
on("close", letGo);

const sign = () => send("sign", { name: person.name || "someone" });
person.bind($("player-name"), sign);
on("open", sign);

$("sensitivity").value = localStorage.getItem(SPEED_KEY) ?? 1;
$("sensitivity").oninput = ({ target }) => localStorage.setItem(SPEED_KEY, target.value);

on("update", (state) => {
  if (isLocked() && (!canPlay(state) || (wasRunning && !state.running))) letGo();
  wasRunning = state.running;
  $("invitation").hidden = !canPlay(state) || state.running;
  const verb = state.episode?.step ? "go on" : "play";
  setText($("invitation"), `Click to ${verb}`);
});
