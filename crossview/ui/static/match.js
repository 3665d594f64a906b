// Record more pairs.

import { get, post } from "./api.js";
import { $, fillSelect, setText, showProblem } from "./dom.js";

const PROGRESS_EVERY_MS = 700;
const GAME = ["engine", "scenario", "map", "task"];
const fields = $("match").elements;
let onRecorded = null;
let following = false;

function showGame(menus, chosen) {
  for (const name of GAME) fillSelect(fields[name], menus[name], chosen[name]);
}

const chosenGame = () => Object.fromEntries(GAME.map((name) => [name, fields[name].value]));

export async function openMatch(whenRecorded) {
  onRecorded = whenRecorded;
  const { setup, menus } = await get("api/choices");
  showGame(menus, setup);
  fillSelect(fields.one, menus.policy, setup.policy);
  fillSelect(fields.other, menus.policy, setup.policy === "teacher" ? "random" : "teacher");
  fields.first_seed.value = setup.seed;
  if ((await get("api/match")).running) await follow();
}

fields.engine.onchange = fields.scenario.onchange = async ({ target }) => {
  const chosen = { ...chosenGame(), map: "", ...(target === fields.engine && { scenario: "" }) };
  showGame(await get("api/menus", { engine: chosen.engine, scenario: chosen.scenario }), chosen);
};

$("match").onsubmit = async (event) => {
  event.preventDefault();
  await post("api/match", {
    ...chosenGame(),
    agents: [fields.one.value, fields.other.value],
    first_seed: fields.first_seed.valueAsNumber,
    seeds: fields.seeds.valueAsNumber,
  });
  await follow();
};

$("match-stop").onclick = () => post("api/match/stop", {});

async function follow() {
  if (following) return;
  following = $("match-box").open = true;
  $("match-stop").disabled = false;
  let progress;
  try {
    while ((progress = await get("api/match")).running) {
      setText($("match-progress"), `Recorded ${progress.done} of ${progress.total} episodes…`);
      await new Promise((resolve) => setTimeout(resolve, PROGRESS_EVERY_MS));
    }
  } finally {
    following = false;
    $("match-stop").disabled = true;
  }
  setText($("match-progress"), `Added ${progress.added} ${progress.added === 1 ? "pair" : "pairs"}.`);
  showProblem(progress.problem);
  $("match-box").open = Boolean(progress.problem);
  await onRecorded();
}
