// The frame that S-BC is copying. One is fetched at a time, so this never slows the game.

import { request } from "./api.js";
import { paint } from "./canvas.js";
import { $, setText } from "./dom.js";
import { game, on } from "./link.js";

let fetching = false;
let shown = null;

async function refresh() {
  const { demo, demo_frame: frame } = game.state.episode ?? {};
  const wanted = JSON.stringify([demo, frame, game.state.episode?.serial]);
  if (fetching || demo === undefined || wanted === shown) return;
  [fetching, shown] = [true, wanted];
  let [bitmap, problem] = [null, ""];
  try {
    bitmap = await createImageBitmap(await (await request("api/demo-frame", { demo, frame })).blob());
  } catch (error) {
    problem = error.message;
  }
  paint($("demo"), bitmap);
  bitmap?.close();
  setText($("demo-name"), `${demo}, frame ${frame}`);
  setText($("demo-note"), problem);
  $("demo-note").hidden = !problem;
  fetching = false;
  refresh();
}

on("update", ({ episode, left_out: leftOut }) => {
  const counts = Object.entries(leftOut).map(([reason, count]) => `${count} ${reason}`);
  $("left-out").hidden = !counts.length;
  setText($("left-out"), `Recordings left out: ${counts.join(", ")}.`);
  if (episode) return refresh();
  shown = null;
  paint($("demo"), null);
  setText($("demo-name"), "");
});
