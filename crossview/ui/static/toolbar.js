// What is played, the transport buttons, and the status line.

import { address } from "./api.js";
import { $, fillSelect, setText, showProblem, showStatus, whenChanged } from "./dom.js";
import { game, on, send } from "./link.js";

const form = $("setup");
const { engine, task, seed, step_limit: stepLimit, policy } = form.elements;

/** The server's tasks by engine, and its upload limit. */
export let choices;

export function startToolbar(given) {
  choices = given;
  showSetup([given.setup, given.policies]);
}

function showSetup([setup, policies]) {
  fillSelect(engine, Object.keys(choices.tasks), setup.engine);
  fillSelect(task, choices.tasks[setup.engine], setup.task);
  fillSelect(policy, policies, setup.policy);
  seed.value = setup.seed;
  stepLimit.value = setup.step_limit ?? "";
}

form.onsubmit = (event) => event.preventDefault();
form.onchange = ({ target }) => {
  if (!target.name || !target.reportValidity()) return;
  // Only the change is sent, as the other fields may not have caught up with the server yet.
  const number = target.value ? target.valueAsNumber : null;
  const changes = { [target.name]: target.type === "number" ? number : target.value };
  if (target === engine) {
    fillSelect(task, choices.tasks[engine.value], task.value);
    changes.task = task.value;
  }
  send("open", changes);
};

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
let lastProblem = null;

on("update", (state) => {
  const { episode, running, setup, policies, problem, saved_video: video } = state;
  const thisProblem = problem && state.problem_count; // The same words may come twice.
  if (thisProblem !== lastProblem) {
    showProblem(problem);
    // A refused choice leaves the setup as it was, and the menus must go back to it.
    if (problem) showSetup([setup, policies]);
  }
  lastProblem = thisProblem;
  showNewSetup([setup, policies]);
  if (!$("game").hidden) showStatus(...status(state));
  setText($("run"), running ? "Pause" : episode?.outcome ? "Again" : "Run");
  $("run").disabled = $("save-video").disabled = !episode;
  $("step").disabled = !episode || Boolean(episode.outcome);
  $("finish").disabled = $("step").disabled || !episode.step;
  $("video-link").hidden = !video;
  $("save-video").hidden = Boolean(video) && Boolean(episode?.outcome);
  if (video) Object.assign($("video-link"), { href: address("api/video", { name: video }), title: video });
});
