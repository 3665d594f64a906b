// Starts the page and switches its tabs.

import { Refusal, get } from "./api.js";
import { $, all, showProblem } from "./dom.js";
import { connect, game, on, send } from "./link.js";
import { openJudging, closeJudging } from "./judge.js";
import { playLevel, startToolbar } from "./toolbar.js";
import { showUpload } from "./goal.js";
import "./demonstration.js";
import "./keys.js";
import "./plan.js";
import "./play.js";
import "./plots.js";
import "./recordings.js";
import "./view.js";

let chosenMode = null; // Sent once connected. A reload chooses none, and so changes nothing.

function show(tab) {
  if (document.body.dataset.tab === tab) return;
  document.body.dataset.tab = tab;
  history.replaceState(null, "", tab === "judge" ? "#judge" : location.pathname + location.search);
  for (const button of all("nav button")) button.ariaCurrent = button.dataset.tab === tab;
  $("game").hidden = tab === "judge";
  $("judge").hidden = tab !== "judge";
  if (tab === "judge") openJudging();
  else closeJudging();
}

function choose(tab) {
  showProblem(null);
  show(tab);
  send("pause");
  if (tab === "judge") return;
  chosenMode = tab;
  send("switch", { mode: tab });
  connect(); // Not before, so that a judge never takes the game from its player.
}

addEventListener("unhandledrejection", (event) => {
  showProblem(event.reason.message);
  if (event.reason instanceof Refusal) event.preventDefault(); // Only a bug goes to the console.
});
$("problem-close").onclick = () => showProblem(null);
// A problem lasts until the next thing is tried. That begins before a field that it leaves is checked.
const dismiss = ({ target }) => target.matches("main :is(button, canvas)") && showProblem(null);
addEventListener("pointerdown", dismiss, true);
addEventListener("click", (event) => event.detail === 0 && dismiss(event), true); // By the keyboard.
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  const [file] = event.dataTransfer.files;
  if (!file) return;
  event.preventDefault(); // Or the browser would leave the page for the file.
  if ($("game").hidden) return;
  showProblem(null);
  (file.type.startsWith("image/") ? showUpload : playLevel)(file);
});
on("open", () => chosenMode && send("switch", { mode: chosenMode }));
on("update", ({ setup }) => {
  if (setup.mode === chosenMode || game.state.problem) chosenMode = null;
  if (!chosenMode && !$("game").hidden) show(setup.mode);
});

const choices = await get("api/choices");
startToolbar(choices);
for (const button of all("nav button")) button.onclick = () => choose(button.dataset.tab);
addEventListener("hashchange", () => location.hash === "#judge" && choose("judge"));
if (location.hash === "#judge") {
  show("judge");
} else {
  show(choices.setup.mode);
  connect();
}
