// The queue of goals, which Run plays in turn.

import { paint } from "./canvas.js";
import { $, element, whenChanged } from "./dom.js";
import { game, on, send } from "./link.js";

const { interaction, words } = $("enqueue").elements;

$("enqueue").onsubmit = (event) => {
  event.preventDefault();
  send("enqueue", { interaction: interaction.value, words: words.value.trim() });
  words.value = "";
};
$("clear-plan").onclick = () => send("clear_plan");

function row({ interaction, words, state }, index, ended) {
  const remove = element("button", { ariaLabel: `Remove goal ${index + 1}` }, "×");
  remove.onclick = () => send("dequeue", { index });
  remove.hidden = !ended && state !== "waiting";
  const name = element("span", {}, `${index + 1}. ${interaction} ${words ? `“${words}”` : "this"}`);
  const text = element("div", {}, name, element("span", { className: "state" }, state));
  const made = element("li", {}, ...(words ? [] : [element("canvas")]), text, remove);
  made.dataset.state = state;
  return made;
}

function drawThumbnails() {
  for (const [index, item] of [...$("plan").children].entries()) {
    const canvas = item.querySelector("canvas");
    if (canvas) paint(canvas, game.pictures[`plan${index}`]);
  }
}

const showPlan = whenChanged(([goals, ended]) => {
  $("plan").replaceChildren(...goals.map((goal, index) => row(goal, index, ended)));
  drawThumbnails();
});

on("update", ({ plan, episode, takes_goals: takesGoals }, fresh) => {
  $("plan-card").hidden = !takesGoals;
  $("clear-plan").disabled = !plan.length;
  showPlan([plan, Boolean(episode?.outcome)]);
  if (Object.keys(fresh).some((name) => name.startsWith("plan"))) drawThumbnails();
});
