// A pair's two videos, on one clock. Each holds its last frame, under its outcome.

import { $, setText, showOutcome, showProblem } from "./dom.js";

const SIDES = ["left", "right"];
const MAX_DRIFT_S = 0.15;
const videos = SIDES.map($);
let outcomes = [];

const areLoaded = () => videos.every((video) => video.duration > 0);
const longer = () => videos.reduce((one, other) => (other.duration > one.duration ? other : one));

function setPlaying(isPlaying) {
  for (const video of videos) {
    // Playing one that has ended would start it again. A new pair may interrupt the others.
    if (isPlaying && video.currentTime < video.duration) video.play().catch(() => {});
    else video.pause();
  }
}

function seek(seconds) {
  for (const video of videos) video.currentTime = Math.min(seconds, video.duration);
}

function replay() {
  if (!areLoaded()) return;
  seek(0);
  setPlaying(true);
}

function keepTogether() {
  if (!areLoaded()) return;
  const { currentTime: now, duration, paused } = longer();
  Object.assign($("clock"), { max: duration, value: now });
  setText($("play-both"), paused ? "Play" : "Pause");
  videos.forEach((video, side) => {
    const due = Math.min(now, video.duration);
    if (!video.seeking && Math.abs(video.currentTime - due) > MAX_DRIFT_S) video.currentTime = due;
    const hasEnded = video.currentTime >= video.duration;
    showOutcome($(`${SIDES[side]}-outcome`), hasEnded ? outcomes[side] : null);
  });
}

export function playPair(addressOf, theirOutcomes) {
  outcomes = theirOutcomes;
  for (const side of SIDES) {
    showOutcome($(`${side}-outcome`), null);
    $(side).src = addressOf(side);
  }
}

export const stopPair = () => setPlaying(false);

for (const video of videos) {
  video.onloadedmetadata = () => $("pair").hidden || replay(); // Once the second has come.
  video.ontimeupdate = video.onplay = video.onpause = video.onended = keepTogether;
  video.onerror = () => showProblem(`The ${video.id} video cannot be played. Skip this pair, or reload.`);
}
$("replay").onclick = replay;
$("play-both").onclick = () => (longer().ended ? replay() : setPlaying(longer().paused));
$("clock").oninput = ({ target }) => {
  if (!areLoaded()) return;
  setPlaying(false);
  seek(target.valueAsNumber);
};
