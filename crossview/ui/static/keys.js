// The keys that are pressed in this step.

import { $, element, setText } from "./dom.js";
import { on } from "./link.js";

// Each is [button, label, width in eighteenths], row by row.
const LAYOUT = [
  ...[1, 2, 3, 4, 5, 6, 7, 8, 9].map((slot) => [`hotbar.${slot}`, `${slot}`, 2]),
  ["drop", "Q", 2], ["forward", "W", 2], ["inventory", "E", 2], ["swapHands", "F", 2],
  ["ESC", "Esc", 2], ["attack", "Attack", 3], ["pickItem", "Pick", 2], ["use", "Use", 3],
  ["left", "A", 2], ["back", "S", 2], ["right", "D", 2],
  ["jump", "Jump", 4], ["sneak", "Sneak", 4], ["sprint", "Sprint", 4],
];

const keys = LAYOUT.map(([button, label, width]) => {
  const key = element("kbd", { title: button }, label);
  key.style.gridColumn = `span ${width}`;
  $("keys").append(key);
  return key;
});

const signed = (degrees) => `${degrees < 0 ? "−" : "+"}${Math.abs(degrees).toFixed(1)}°`;

on("update", ({ episode }) => {
  for (const key of keys) key.classList.toggle("down", episode?.keys.includes(key.title) ?? false);
  const [pitch, yaw] = episode?.turn ?? [0, 0];
  setText($("turn"), `pitch ${signed(pitch)}, yaw ${signed(yaw)}`);
});
