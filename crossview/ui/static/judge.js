// Blind pairs, votes and ratings. This part needs no WebSocket, so any number of tabs may judge.

import { address, get, post } from "./api.js";
import { $, element, fillSelect, person, setText, showProblem, showStatus } from "./dom.js";

const PROGRESS_EVERY_MS = 700;
const SIDES = ["left", "right"];
const contest = $("contest").elements;
let tasks = {};
let offer = null; // The pair on the screen, and the judge whom its sides were shuffled for.
let requests = 0;

export async function openJudging() {
  showStatus("Each vote is saved as you make it");
  const choices = await get("api/choices");
  const { setup, policies } = choices;
  tasks = choices.tasks;
  fillSelect(contest.engine, Object.keys(tasks), setup.engine);
  fillSelect(contest.task, tasks[setup.engine], setup.task);
  fillSelect(contest.one, policies, setup.policy);
  fillSelect(contest.other, policies, setup.policy === "teacher" ? "random" : "teacher");
  contest.first_seed.value = setup.seed;
  await refresh();
  if ((await get("api/contest")).running) await followContest();
}

export function closeJudging() {
  for (const side of SIDES) $(side).pause();
}

async function refresh() {
  const [judge, number] = [person.name, ++requests];
  const asked = [get("api/pair", { judge: judge || "someone" }), get("api/ratings")];
  const [next, tables] = await Promise.all(asked);
  if (number !== requests) return;
  setText($("judged-count"), judge ? `${next.judged} of ${next.total} pairs judged` : "");
  showPair(next, judge);
  showRatings(tables);
}

function showNoPair(reason) {
  offer = null;
  closeJudging();
  setText($("no-pair"), reason);
}

function showPair({ pair, total }, judge) {
  $("pair").hidden = !(pair && judge);
  $("no-pair").hidden = !$("pair").hidden;
  if (!total) {
    $("contest-box").open = true;
    return showNoPair("There are no pairs yet.\nA pair is two agents on the same task and seed.");
  }
  // A name counts once for a pair, so judges who shared a default would lose each other's votes.
  if (!judge) return showNoPair("Type your name above to begin.\nIt keeps your place.");
  if (!pair) {
    $("ratings-box").open = true;
    return showNoPair("You have judged every pair.");
  }
  if (offer?.pair === pair.name && offer.judge === judge) return;
  if (offer?.judge !== judge) $("ratings-box").open = false; // They would tell who is who.
  offer = { pair: pair.name, judge };
  $("ballot").reset();
  for (const side of SIDES) $(side).src = address("api/pair/video", { ...offer, side });
  setText($("pair-task"), `${pair.task ?? ""}`);
  setText($("pair-seed"), `seed ${pair.seed}`);
  $("pair-goal").hidden = !pair.interaction;
  setText($("pair-aim"), pair.interaction ? `The task: ${pair.interaction} the marked object.` : "");
  if (pair.interaction) $("pair-goal").src = address("api/pair/goal", { pair: pair.name });
}

function showRatings(tables) {
  const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  const table = ({ title, lines: [heading, ...rows] }) =>
    element(
      "table",
      {},
      element("caption", {}, title),
      row("th", heading),
      ...rows.map((cells) => row("td", cells)),
    );
  const rated = tables.filter(({ lines }) => lines.length > 1);
  const nothing = element("p", { className: "empty" }, "No votes yet.");
  $("ratings").replaceChildren(...(rated.length ? rated.map(table) : [nothing]));
}

// If the vote fails, its answers stay on the screen to be sent again.
$("ballot").onsubmit = async (event) => {
  event.preventDefault();
  $("vote").disabled = true;
  try {
    await post("api/vote", { ...offer, ...Object.fromEntries(new FormData(event.target)) });
    showProblem(null);
  } finally {
    // After a refusal too, since the pair may be gone or already judged.
    await refresh().finally(() => ($("vote").disabled = false));
  }
};

$("replay").onclick = () => {
  for (const side of SIDES) {
    $(side).currentTime = 0;
    $(side).play().catch(() => {}); // A new pair may interrupt it.
  }
};
for (const side of SIDES) {
  $(side).onerror = () => showProblem(`The ${side} video cannot be played. Reload to try again.`);
}

contest.engine.onchange = () => fillSelect(contest.task, tasks[contest.engine.value], contest.task.value);

$("contest").onsubmit = async (event) => {
  event.preventDefault();
  await post("api/contest", {
    engine: contest.engine.value,
    task: contest.task.value,
    agents: [contest.one.value, contest.other.value],
    first_seed: contest.first_seed.valueAsNumber,
    seeds: contest.seeds.valueAsNumber,
  });
  await followContest();
};

$("contest-stop").onclick = () => post("api/contest/stop", {});

async function followContest() {
  $("contest-box").open = true;
  $("contest-stop").hidden = false;
  let progress;
  while ((progress = await get("api/contest")).running) {
    setText($("contest-progress"), `Recorded ${progress.done} of ${progress.total} episodes…`);
    await new Promise((resolve) => setTimeout(resolve, PROGRESS_EVERY_MS));
  }
  setText($("contest-progress"), "");
  $("contest-stop").hidden = true;
  showProblem(progress.problem);
  $("contest-box").open = Boolean(progress.problem);
  await refresh();
}

person.bind($("judge-name"), () => {
  $("ballot").reset(); // Its answers were for the sides that the other name was shown.
  if (!$("judge").hidden) refresh();
});
