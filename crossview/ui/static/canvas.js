// Drawing helpers.

const style = getComputedStyle(document.documentElement);
export const colours = Object.fromEntries(
  ["mark", "accent", "good", "warn", "faint", "line"].map((name) => [
    name,
    style.getPropertyValue(`--${name}`),
  ]),
);

/** Draws a bitmap at its own size, or clears the canvas, and returns the context. */
export function paint(canvas, bitmap) {
  const context = canvas.getContext("2d");
  if (!bitmap) {
    context.clearRect(0, 0, canvas.width, canvas.height);
    return context;
  }
  if (canvas.width !== bitmap.width || canvas.height !== bitmap.height) {
    Object.assign(canvas, { width: bitmap.width, height: bitmap.height });
  }
  context.drawImage(bitmap, 0, 0);
  return context;
}

/** Where an event is, as fractions of the picture. The canvas may have bars beside it. */
export function fractionsOf(event, canvas) {
  const box = canvas.getBoundingClientRect();
  const scale = Math.min(box.width / canvas.width, box.height / canvas.height);
  return [
    0.5 + (event.clientX - box.left - box.width / 2) / (canvas.width * scale),
    0.5 + (event.clientY - box.top - box.height / 2) / (canvas.height * scale),
  ];
}

export const isInside = (point) => point.every((fraction) => fraction >= 0 && fraction <= 1);
export const clamp = (value, low = 0, high = 1) => Math.min(Math.max(value, low), high);

export function dot(context, x, y, radius, colour) {
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  context.fillStyle = colour;
  context.fill();
}

export function line(context, points, colour, width = 2, dash = []) {
  Object.assign(context, { strokeStyle: colour, lineWidth: width, lineJoin: "round" });
  context.setLineDash(dash);
  context.beginPath();
  for (const [x, y] of points) context.lineTo(x, y);
  context.stroke();
}

/** Outlines [x0, y0, x1, y1], given as fractions of the canvas. */
export function outline(context, box, colour) {
  const { width, height } = context.canvas;
  const [x0, y0, x1, y1] = box.map((value, i) => clamp(value) * (i % 2 ? height : width));
  const corners = [[x0, y0], [x1, y0], [x1, y1], [x0, y1], [x0, y0]];
  line(context, corners, colour, Math.max(width / 320, 1));
}
