// Record more pairs.

import { get, post } from "./api.js";
import { $, fillSelect, setText, showProblem } from "./dom.js";

const PROGRESS_EVERY_MS = 700;
const GAME = ["engine", "scenario", "map", "task"];
const fields = $("contest").elements;
let onRecorded = null;
let following = false;

function showGame(menus, chosen) {
  for (const name of GAME) fillSelect(fields[name], menus[name], chosen[name]);
}

const chosenGame = () => Object.fromEntries(GAME.map((name) => [name, fields[name].value]));

export async function openContest(whenRecorded) {
  onRecorded = whenRecorded;
  const { setup, menus } = await get("api/choices");
  showGame(menus, setup);
  fillSelect(fields.one, menus.policy, setup.policy);
  fillSelect(fields.other, menus.policy, setup.policy === "teacher" ? "random" : "teacher");
  fields.first_seed.value = setup.seed;
  if ((await get("api/contest")).running) await follow();
}

fields.engine.onchange = fields.scenario.onchange = async ({ target }) => {
  const chosen = { ...chosenGame(), map: "", ...(target === fields.engine && { scenario: "" }) };
  showGame(await get("api/menus", { engine: chosen.engine, scenario: chosen.scenario }), chosen);
};

$("contest").onsubmit = async (event) => {
  event.preventDefault();
  await post("api/contest", {
    ...chosenGame(),
    agents: [fields.one.value, fields.other.value],
    first_seed: fields.first_seed.valueAsNumber,
    seeds: fields.seeds.valueAsNumber,
  });
  await follow();
};

$("contest-stop").onclick = () => post("api/contest/stop", {});

async function follow() {
  if (following) return;
  following = $("contest-box").open = true;
  $("contest-stop").disabled = false;
  let progress;
  try {
    while ((progress = await get("api/contest")).running) {
      setText($("contest-progress"), `Recorded ${progress.done} of ${progress.total} episodes…`);
      await new Promise((resolve) => setTimeout(resolve, PROGRESS_EVERY_MS));
    }
  } finally {
    following = false;
    $("contest-stop").disabled = true;
  }
  setText($("contest-progress"), `Added ${progress.added} ${progress.added === 1 ? "pair" : "pairs"}.`);
  showProblem(progress.problem);
  $("contest-box").open = Boolean(progress.problem);
  await onRecorded();
}
