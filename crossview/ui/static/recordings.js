// What becomes of a person's recordings.

import { address, get } from "./api.js";
import { $, element, setText, showProblem, whenChanged } from "./dom.js";
import { on, send } from "./link.js";

// A decision leaves its row where it is, with a word where its button was. So a second click,
// however late, does nothing.
const CHOICES = {
  undecided: [["Keep", "keep"], ["Discard", "discard"]],
  kept: [["Kept"], ["Remove", "discard"]],
  discarded: [["Undo", "restore"], ["Discarded"]],
  removed: [["Undo", "restore"], ["Removed"]],
};
const isGone = ({ place }) => place === "discarded" || place === "removed";
let goneCount = 0;
let latestSerial = null;

function preview({ name, place }) {
  setText($("preview-name"), name);
  $("preview-video").src = address("api/recording", { name, place });
  $("preview").showModal();
}

function row(recording) {
  const { name, place, steps, outcome } = recording;
  const choice = ([label, order]) => {
    if (!order) return element("span", { className: "note" }, label);
    const className = order === "keep" ? "primary" : "";
    const onclick = (event) => event.detail < 2 && send(order, { name, place });
    return element("button", { className, onclick }, label);
  };
  const watch = element("button", { onclick: () => preview(recording) }, "Watch");
  return element(
    "li",
    { className: isGone(recording) ? "gone" : "" },
    element("span", { className: "name" }, name.split("/").at(-1)),
    element("span", { className: "result" }, `${steps} steps · ${outcome.replaceAll("_", " ")}`),
    element("div", { className: "choices" }, watch, ...CHOICES[place].map(choice)),
  );
}

const showRows = whenChanged((rows) => {
  $("recordings").replaceChildren(...rows.map(row));
  goneCount = rows.filter(isGone).length;
  $("delete-discarded").disabled = !goneCount;
});

const showListing = whenChanged(async ({ serial, kept, folder }) => {
  setText($("kept-count"), `${kept} kept of this task`);
  setText($("kept-folder"), `Kept in ${folder}`);
  $("index").disabled = !kept;
  latestSerial = serial;
  const rows = await get("api/recordings");
  if (serial === latestSerial) showRows(rows);
});

on("update", ({ setup, recordings }) => setup.mode === "play" && showListing(recordings));
$("index").onclick = () => send("index");
$("delete-discarded").onclick = () => {
  if (confirm(`Delete the discarded recordings (${goneCount}) for good?`)) send("delete_discarded");
};
$("preview").onclose = () => $("preview-video").pause();
$("preview-video").onerror = () => {
  $("preview").close();
  showProblem("This recording’s video cannot be played.");
};
