// Blind pairs, votes and ratings. This part needs no WebSocket, so any number of tabs may judge.

import { address, get, post } from "./api.js";
import { openMatch } from "./match.js";
import { $, element, person, setText, showProblem, showStatus } from "./dom.js";
import { playPair, stopPair } from "./videos.js";

const RETRY_MS = 1000;
const MAX_SKIPPED = 200; // They all travel in an address.
let offer = null; // The pair on the screen, and the judge whom its sides were shuffled for.
let skipped = [];
let requests = 0;

export async function openJudging() {
  showStatus("Votes are saved at once");
  await Promise.all([refresh(), openMatch(refresh)]);
}

export const closeJudging = () => showNoPair("Asking for your next pair…");

async function refresh() {
  const [judge, number] = [person.name, ++requests];
  const question = { judge: judge || "someone", skipped: skipped.join(" ") };
  let next, tables;
  try {
    [next, tables] = await Promise.all([get("api/pair", question), get("api/ratings")]);
  } catch (error) {
    if (error.cause) setTimeout(() => number === requests && refresh().catch(() => {}), RETRY_MS);
    throw error;
  }
  if (number !== requests) return;
  const damaged = next.damaged ? `. Damaged recordings left out: ${next.damaged}` : "";
  setText($("judged-count"), judge ? `${next.judged} of ${next.total} pairs judged${damaged}` : "");
  showPair(next, judge);
  showRatings(tables);
}

function showNoPair(reason) {
  offer = null;
  stopPair();
  [$("pair").hidden, $("no-pair").hidden] = [true, false];
  setText($("no-pair"), reason);
}

function showPair({ pair, total }, judge) {
  if (!total) {
    $("match-box").open = true;
    return showNoPair("There are no pairs yet.\nA pair is two agents on the same task and seed.");
  }
  // A name counts once for a pair, so judges who shared a default would lose each other's votes.
  if (!judge) return showNoPair("Type your name above to begin.\nIt keeps your place.");
  if (!pair) {
    $("ratings-box").open = true;
    return showNoPair("You have judged every pair.");
  }
  [$("pair").hidden, $("no-pair").hidden] = [false, true];
  if (offer?.pair === pair.name && offer.judge === judge) return;
  if (offer?.judge !== judge) $("ratings-box").open = false; // They would tell who is who.
  offer = { pair: pair.name, judge };
  $("ballot").reset();
  playPair((side) => address("api/pair/video", { ...offer, side }), pair.outcomes);
  setText($("pair-task"), `${pair.task ?? ""}`);
  setText($("pair-seed"), `seed ${pair.seed}`);
  setText($("pair-aim"), pair.aim);
  $("pair-goal").hidden = !pair.has_goal;
  if (pair.has_goal) $("pair-goal").src = address("api/pair/goal", { pair: pair.name });
}

function showRatings(tables) {
  // The average and the count come before the tasks, which may run off the screen.
  const inOrder = ([agent, ...rest]) => [agent, ...rest.slice(-2), ...rest.slice(0, -2)];
  const row = (tag, cells) => element("tr", {}, ...inOrder(cells).map((cell) => element(tag, {}, cell)));
  const table = ({ title, lines: [heading, ...rows] }) => {
    const lines = [row("th", heading), ...rows.map((cells) => row("td", cells))];
    return element("div", {}, element("table", {}, element("caption", {}, title), ...lines));
  };
  const rated = tables.filter(({ lines }) => lines.length > 1);
  const nothing = element("p", { className: "empty" }, "No votes yet.");
  $("ratings").replaceChildren(...(rated.length ? rated.map(table) : [nothing]));
}

// If the vote fails, its answers stay on the screen to be sent again.
$("ballot").onsubmit = async (event) => {
  event.preventDefault();
  if (!offer || $("vote").disabled) return;
  $("vote").disabled = true;
  try {
    await post("api/vote", { ...offer, ...Object.fromEntries(new FormData(event.target)) });
    showProblem(null);
  } finally {
    // After a refusal too, since the pair may be gone or already judged.
    await refresh().finally(() => ($("vote").disabled = false));
  }
};

$("skip").onclick = () => {
  skipped = [...skipped.filter((name) => name !== offer.pair), offer.pair].slice(-MAX_SKIPPED);
  return refresh();
};

person.bind($("judge-name"), () => {
  // The pair on the screen is the other name's, even if the server cannot be asked for a new one.
  if (offer && offer.judge !== person.name) showNoPair("Asking for your next pair…");
  skipped = [];
  if (!$("judge").hidden) refresh();
});
