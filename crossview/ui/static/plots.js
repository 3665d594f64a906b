// The bird's-eye path, and the trace of visibility or of S-BC's distance.

import { colours, dot, line } from "./canvas.js";
import { $, setText } from "./dom.js";
import { game, on } from "./link.js";

const TRACE_STEPS = 300;
const LEAST_TRACE_STEPS = 40;
const MAX_PATH_POINTS = 1000;
const MARGIN_PIXELS = 14;
const AXIS_PIXELS = 44;
const sizes = new Map();

function blank(canvas) {
  const { width, height } = sizes.get(canvas) ?? { width: 0, height: 0 };
  const context = canvas.getContext("2d");
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, width, height);
  Object.assign(context, { font: "12px sans-serif", textBaseline: "middle" });
  return { context, width, height };
}

function label(context, text, x, y, textAlign = "center") {
  Object.assign(context, { fillStyle: colours.faint, textAlign });
  context.fillText(text, x, y);
}

function arrow(context, [x, y], yawDegrees, colour) {
  context.save();
  context.translate(x, y);
  context.rotate((yawDegrees * Math.PI) / 180);
  context.fillStyle = colour;
  context.fill(new Path2D("M0 -9 L6 6 L0 3 L-6 6 Z"));
  context.restore();
}

function drawPath() {
  const { context, width, height } = blank($("path"));
  const stride = Math.ceil(game.trail.length / MAX_PATH_POINTS);
  const places = game.trail
    .filter((_, step) => step % stride === 0 || step === game.trail.length - 1)
    .flatMap(({ place }) => (place ? [place] : []));
  if (!places.length) {
    return game.trail.length && label(context, "This engine gives no pose.", width / 2, height / 2);
  }
  const events = game.trail.flatMap((entry) => entry.events).slice(-MAX_PATH_POINTS);
  const camera = game.state.goal?.camera_place;
  const shown = [...places, ...events, ...(camera ? [camera] : [])];
  const [[west, east], [south, north]] = [0, 1].map((axis) => {
    const values = shown.map((place) => place[axis]);
    return [Math.min(...values), Math.max(...values)];
  });
  const room = (pixels, span) => (pixels - 2 * MARGIN_PIXELS) / Math.max(span, 1);
  const scale = Math.min(room(width, east - west), room(height, north - south));
  const onCanvas = ([right, up]) => [
    width / 2 + (right - (west + east) / 2) * scale,
    height / 2 - (up - (south + north) / 2) * scale,
  ];
  line(context, places.map(onCanvas), colours.accent);
  dot(context, ...onCanvas(places[0]), 3.5, colours.faint);
  for (const event of events) dot(context, ...onCanvas(event), 4.5, colours.mark);
  if (camera) arrow(context, onCanvas(camera), camera[2], colours.warn);
  arrow(context, onCanvas(places.at(-1)), places.at(-1)[2], "white");
}

function drawTrace() {
  const { context, width, height } = blank($("trace"));
  const measure = game.state.copies ? "distance" : "visibility";
  const steps = game.trail.slice(-TRACE_STEPS).filter((entry) => measure in entry);
  const latest = steps.at(-1)?.[measure] ?? 0;
  setText($("trace-title"), game.state.copies ? "Distance to the demonstration" : "Predicted visibility");
  const note = game.state.copies ? latest.toPrecision(2) : `${Math.round(100 * latest)}%`;
  setText($("trace-note"), steps.length ? note : "");
  if (!steps.length) {
    return game.trail.length && label(context, "This player predicts nothing.", width / 2, height / 2);
  }
  const highest = Math.max(1e-3, ...steps.flatMap((step) => [step.distance, step.threshold]));
  const top = game.state.copies ? highest : 1;
  const span = Math.max(steps.length - 1, LEAST_TRACE_STEPS);
  const x = (index) => AXIS_PIXELS + (index / span) * (width - AXIS_PIXELS - 5);
  const y = (value) => height - 7 - (value / top) * (height - 14);
  const series = (name) => steps.map((step, index) => [x(index), y(step[name])]);
  for (const value of [0, top / 2, top]) {
    line(context, [[AXIS_PIXELS, y(value)], [width, y(value)]], colours.line, 1);
    label(context, `${Number(value.toPrecision(2))}`, AXIS_PIXELS - 5, y(value), "right");
  }
  const [points, colour] = [series(measure), game.state.copies ? colours.accent : colours.mark];
  if (game.state.copies) line(context, series("threshold"), colours.faint, 1, [4, 4]);
  line(context, points, colour);
  dot(context, ...points.at(-1), 3, colour);
  steps.forEach((step, index) => step.trigger && dot(context, ...points[index], 3, colours.warn));
}

function draw() {
  if (!game.state) return;
  drawPath();
  if (game.state.setup.mode === "steer") drawTrace();
}

const observer = new ResizeObserver((entries) => {
  for (const { target, contentRect } of entries) {
    sizes.set(target, contentRect);
    target.width = contentRect.width * devicePixelRatio;
    target.height = contentRect.height * devicePixelRatio;
  }
  draw();
});
observer.observe($("path"));
observer.observe($("trace"));
on("update", draw);
