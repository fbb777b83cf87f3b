// What the pointer and the keys do on a slice.

import { within } from "../dom.js";

const BUTTON_TOOLS = { 1: "pan", 2: "window" };

export const zoomBy = (display, factor) =>
  display.set({ zoom: within(display.now.zoom * factor, 0.25, 12) });

// Each takes the press, and gives what a drag to (x, y) does.
const TOOLS = {
  crosshair: (pane) => (x, y) => pane.view.set({ point: pane.pointAt(x, y) }),
  ruler:
    (pane, ...start) =>
    (x, y) =>
      pane.view.set({ ruler: [pane.pointAt(...start), pane.pointAt(x, y)] }),
  pan(pane, ...start) {
    const held = pane.pointAt(...start);
    return (x, y) => {
      const under = pane.pointAt(x, y);
      const middle = pane.view.now.middle.map((mm, axis) => mm + held[axis] - under[axis]);
      pane.view.set({ middle });
    };
  },
  window({ display }, startX, startY) {
    const {
      mode,
      top,
      window: [width, level],
    } = display.now;
    const stretched = (value, pixels) => value * 2 ** (pixels / 150);
    return (x, y) =>
      display.set(
        mode === "ct"
          ? { window: [within(stretched(width, x - startX), 20, 4000), level + 2 * (y - startY)] }
          : { top: within(stretched(top, y - startY), 1, 100) },
      );
  },
};

export function listen(pane, onHover) {
  const { canvas, plane, view, display } = pane;
  const step = (count, axis = plane.through) => {
    const {
      point,
      volumes: { suv, ct },
    } = view.now;
    const mm = Math.min(...[suv, ct ?? suv].map(({ steps }) => Math.hypot(...steps[2 - axis])));
    const moved = within(point[axis] + count * mm, suv.low[axis], suv.high[axis]);
    view.set({ point: point.with(axis, moved) });
  };
  let drag = null;
  canvas.onpointerdown = ({ button, offsetX, offsetY, pointerId }) => {
    canvas.setPointerCapture(pointerId);
    drag = TOOLS[BUTTON_TOOLS[button] ?? display.now.tool](pane, offsetX, offsetY);
    drag(offsetX, offsetY);
  };
  canvas.onpointermove = ({ offsetX, offsetY }) =>
    drag ? drag(offsetX, offsetY) : onHover(pane.pointAt(offsetX, offsetY));
  canvas.onpointerenter = () => document.querySelector("#display select:focus")?.blur(); // For the keys.
  canvas.onlostpointercapture = () => (drag = null);
  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.onwheel = (event) => {
    event.preventDefault();
    if (event.ctrlKey) zoomBy(display, 1.15 ** -Math.sign(event.deltaY));
    else step(-Math.sign(event.deltaY));
  };
  canvas.onkeydown = (event) => {
    const move = {
      ArrowUp: [1],
      ArrowDown: [-1],
      PageUp: [10],
      PageDown: [-10],
      ArrowLeft: [-1, plane.right],
      ArrowRight: [1, plane.right],
    }[event.key];
    if (!move) return;
    event.preventDefault();
    step(...move);
  };
}
