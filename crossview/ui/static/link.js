// The WebSocket to the game. connection.py describes its updates.

import { address } from "./api.js";
import { $, setText, showProblem, showStatus } from "./dom.js";

const TAKEN_OVER = 4001;
const listeners = { open: [], update: [], close: [] };
let socket = null;

/** The latest state, the episode's trail, and the pictures as bitmaps. */
export const game = { state: null, trail: [], pictures: {} };

export const on = (event, listener) => listeners[event].push(listener);

export function send(type, details = {}) {
  if (socket?.readyState === WebSocket.OPEN) socket.send(JSON.stringify({ type, ...details }));
}

export function connect() {
  if (socket) return;
  const own = new WebSocket(new URL(address("ws"), location.href.replace(/^http/, "ws")));
  let drawing = Promise.resolve(); // Updates are decoded one at a time, in order.
  socket = own;
  own.binaryType = "arraybuffer";
  own.onopen = () => {
    $("disconnected").hidden = true;
    listeners.open.forEach((listener) => listener());
  };
  own.onmessage = ({ data }) => {
    if (typeof data === "string") return showProblem(data);
    drawing = drawing
      .then(() => takeUpdate(data, own))
      .catch(reportError)
      .then(() => socket === own && send("seen"));
  };
  own.onclose = ({ code }) => {
    socket = null;
    showDisconnected(code === TAKEN_OVER);
    listeners.close.forEach((listener) => listener());
  };
}

async function takeUpdate(buffer, from) {
  let offset = 4 + new DataView(buffer).getUint32(0);
  const update = JSON.parse(new TextDecoder().decode(buffer.slice(4, offset)));
  const fresh = {};
  for (const [name, bytes] of Object.entries(update.pictures)) {
    const jpeg = new Blob([buffer.slice(offset, (offset += bytes))], { type: "image/jpeg" });
    fresh[name] = await createImageBitmap(jpeg);
  }
  if (from !== socket) return;
  for (const name in fresh) game.pictures[name]?.close();
  Object.assign(game.pictures, fresh);
  game.trail.length = update.trail_start;
  for (const entry of update.trail) game.trail.push(entry);
  game.state = update.state;
  listeners.update.forEach((listener) => listener(game.state, fresh));
}

function showDisconnected(takenOver) {
  const [title, advice, action] = takenOver
    ? ["Open in another tab", "One tab controls the game at a time.", "Use it here"]
    : [
        "The connection was lost",
        "If crossview ui was started again, open the new link that it printed.",
        "Reconnect",
      ];
  setText($("disconnected-title"), title);
  setText($("disconnected-text"), `${advice} Your recordings and votes are safe.`);
  setText($("reconnect"), action);
  $("disconnected").hidden = false;
  if (!$("game").hidden) showStatus("Not connected", "busy");
}

$("reconnect").onclick = connect;
