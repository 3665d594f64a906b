// Starts the page and switches its tabs.

import { get } from "./api.js";
import { $, all, showProblem } from "./dom.js";
import { connect, game, on, send } from "./link.js";
import { openJudging, closeJudging } from "./judge.js";
import { startToolbar } from "./toolbar.js";
import "./demonstration.js";
import "./goal.js";
import "./keys.js";
import "./play.js";
import "./plots.js";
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

addEventListener("unhandledrejection", (event) => showProblem(event.reason.message));
$("problem-close").onclick = () => showProblem(null);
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
