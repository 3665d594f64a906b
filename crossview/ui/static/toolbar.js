// What is played, the transport buttons, and the status line.

import { address, upload } from "./api.js";
import { $, fillSelect, onFile, setText, showProblem, showStatus, whenChanged } from "./dom.js";
import { game, on, send } from "./link.js";

const form = $("setup");
const fields = form.elements;
const REFUSALS = {
  seed: ({ max }) => `A seed is a whole number from 0 to ${max}.`,
  step_limit: ({ max }) => `A step limit is a whole number from 1 to ${max}, or empty for the task’s.`,
};

/** The server's first setup, and its upload limits. */
export let choices;

export function startToolbar(given) {
  choices = given;
  showSetup(given);
}

function showSetup({ setup, menus }) {
  for (const name in menus) fillSelect(fields[name], menus[name], setup[name]);
  $("add-level").hidden = !menus.scenario.length;
  fields.seed.value = setup.seed;
  fields.step_limit.value = setup.step_limit ?? "";
}

/** Puts back the number that is in force, so that no field shows one that is not played. */
function refuses(field) {
  if (!field.name || field.validity.valid) return false;
  field.value = (game.state ?? choices).setup[field.name] ?? "";
  showProblem(`${REFUSALS[field.name](field)} It stays as it was.`);
  return true;
}

form.onsubmit = (event) => event.preventDefault();
form.addEventListener("focusout", ({ target }) => refuses(target)); // Letters fire no change.
form.onchange = ({ target }) => {
  if (!target.name || refuses(target)) return;
  showProblem(null);
  // Only the change is sent, as the other fields may not have caught up with the server yet.
  const number = target.value ? target.valueAsNumber : null;
  send("open", { [target.name]: target.type === "number" ? number : target.value });
};

export async function playLevel(file) {
  const scenario = await upload("api/level", file, choices.max_level_bytes);
  send("open", { engine: "doom", scenario, map: "", task: "any" });
}

$("add-level").onclick = () => $("level-file").click();
onFile($("level-file"), playLevel);

$("run").onclick = () => send(game.state?.running ? "pause" : "run");
$("step").onclick = () => send("step");
$("reset").onclick = () => send("reset");
$("finish").onclick = () => send("finish");
$("save-video").onclick = () => send("save_video");

function status({ busy, episode, running, waiting, setup }) {
  if (busy) return [busy, "busy"];
  if (!episode) return ["No game is open", "busy"];
  if (running && waiting) return ["Waiting for a slow connection", "busy"];
  if (running) return setup.mode === "play" ? ["Recording", "recording"] : ["Running", "running"];
  if (episode.outcome) return ["Ended"];
  return [episode.step ? "Paused" : "Ready"];
}

const showNewSetup = whenChanged(showSetup);
const showVideo = whenChanged((name) => {
  const link = Object.assign($("video-link"), { title: name ?? "Save the video first" });
  if (name) link.href = address("api/video", { name });
  else link.removeAttribute("href");
});
let lastProblem = null;

on("update", (state) => {
  const { episode, running, setup, menus, problem, saved_video: video } = state;
  const thisProblem = problem && state.problem_count; // The same words may come twice.
  if (thisProblem !== lastProblem) {
    showProblem(problem);
    // A refused choice leaves the setup as it was, and the menus must go back to it.
    if (problem) showSetup(state);
  }
  lastProblem = thisProblem;
  showNewSetup({ setup, menus });
  if (!$("game").hidden) showStatus(...status(state));
  setText($("run"), running ? "Pause" : episode?.outcome ? "Again" : "Run");
  $("run").disabled = $("save-video").disabled = !episode;
  $("step").disabled = !episode || Boolean(episode.outcome);
  $("finish").disabled = $("step").disabled || !episode.step;
  showVideo(video);
});
