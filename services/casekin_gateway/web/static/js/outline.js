// Draw outlines, each in a square that fits it.

import { call, collectionPath } from "./api.js";
import { stats, svg } from "./dom.js";

const VERTEBRA = ["upper endplate", "lower endplate", "front wall"];

export async function heightsOf({ parts, points: count }, points, image) {
  const named = Object.keys(parts).map((name) => name.toLowerCase());
  if (points.length !== count || !VERTEBRA.every((part) => named.includes(part))) return null;
  const heights = await call("POST", `${collectionPath()}/heights`, { points, image });
  const lengths = image ? ["front", "middle", "back"] : [];
  return stats([
    ...lengths.map((name) => [
      `${name}, ${heights.in_mm ? "mm" : "pixels"}`,
      heights[name].toFixed(1),
    ]),
    ...["front", "middle"].map((name) => [`${name} to back`, heights[`${name}_ratio`].toFixed(2)]),
  ]);
}

export function line(points, closed, kind = "") {
  return svg(`${closed ? "polygon" : "polyline"}.outline.${kind}`, { points: points.join(" ") });
}

// Returns the drawing, and the size of a dot in it.
export function frame(points, label) {
  const [xs, ys] = [0, 1].map((axis) => points.map((point) => point[axis]));
  const [left, right, top, bottom] = [
    Math.min(...xs),
    Math.max(...xs),
    Math.min(...ys),
    Math.max(...ys),
  ];
  const side = 1.3 * Math.max(right - left, bottom - top);
  const viewBox = `${(left + right - side) / 2} ${(top + bottom - side) / 2} ${side} ${side}`;
  return [svg("svg", { viewBox, role: "img", "aria-label": label }), side / 80];
}

export function heatDots(points, values, radius) {
  const most = Math.max(...values, (3 * values.reduce((a, b) => a + b)) / values.length, 1e-12);
  return points.map(([cx, cy], i) =>
    svg("circle", {
      cx,
      cy,
      r: radius * (0.3 + (1.7 * values[i]) / most),
      fill: `hsl(${200 - (175 * values[i]) / most} 85% 62%)`,
    }),
  );
}

export function pointerAt(drawing, { clientX, clientY }) {
  const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(drawing.getScreenCTM().inverse());
  return [x, y];
}

export const captionOf = ({ fields }) =>
  Object.entries(fields)
    .filter(([name]) => !["subject_id", "patient_id"].includes(name))
    .slice(0, 2)
    .map(([name, value]) => `${name} ${value}`)
    .join(" · ");
