// An image with a box and an outline on it. Its pixels are square, so y is the row times `aspect`.

import { svg, within } from "./dom.js";
import { line, pointerAt } from "./outline.js";

const REACH = 0.04; // Of the way round, over which a drag takes its neighbours along.
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export class Editor {
  points = [];
  #overlay = svg("g", {});
  #box = svg("rect.box", {});

  constructor({ href, width, height }, closed, { onBox, onEdit }) {
    Object.assign(this, { width, height, closed, onEdit });
    const image = svg("image", { href, width, height, preserveAspectRatio: "none" });
    this.drawing = svg(
      "svg",
      { viewBox: `0 0 ${width} ${height}` },
      image,
      this.#box,
      this.#overlay,
    );
    this.drawing.onpointerdown = (down) => {
      if (down.target.matches(".handle")) return;
      const [x0, y0] = pointerAt(this.drawing, down);
      this.#drag(down, ([x1, y1]) => {
        const view = this.drawing.viewBox.baseVal;
        if (down.button) return this.#look(view.x + x0 - x1, view.y + y0 - y1, view.width);
        const box = [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)];
        const place = { x: box[0], y: box[1], width: box[2] - box[0], height: box[3] - box[1] };
        for (const [name, value] of Object.entries(place)) this.#box.setAttribute(name, value);
        return onBox(box);
      });
    };
    this.drawing.oncontextmenu = (event) => event.preventDefault();
    this.drawing.onwheel = (event) => {
      event.preventDefault();
      this.zoom(1.2 ** -Math.sign(event.deltaY), pointerAt(this.drawing, event));
    };
  }

  show(points) {
    this.points = points;
    const handles = points.map((_, i) => this.#handle(i));
    this.#overlay.replaceChildren(line(points, this.closed, "match"), ...handles);
    this.#place();
  }

  // About a point, or else the outline's middle.
  zoom(factor, about) {
    const { x, y, width, height } = this.drawing.viewBox.baseVal;
    const middle = [0, 1].map((axis) =>
      this.points.reduce((sum, point) => sum + point[axis] / this.points.length, 0),
    );
    const [cx, cy] = about ?? (this.points.length ? middle : [x + width / 2, y + height / 2]);
    const shrink = Math.min(this.width, Math.max(this.width / 40, width / factor)) / width;
    this.#look(cx - (cx - x) * shrink, cy - (cy - y) * shrink, width * shrink);
  }

  #look(x, y, width) {
    const height = (width * this.height) / this.width;
    const view = [
      within(x, 0, this.width - width),
      within(y, 0, this.height - height),
      width,
      height,
    ];
    this.drawing.setAttribute("viewBox", view.join(" "));
    this.#place();
  }

  #place() {
    const [outline, ...handles] = this.#overlay.children;
    const r = this.drawing.viewBox.baseVal.width / 200;
    outline?.setAttribute("points", this.points.join(" "));
    handles.forEach((handle, i) => {
      const [cx, cy] = this.points[i];
      for (const [name, value] of Object.entries({ cx, cy, r })) handle.setAttribute(name, value);
    });
  }

  #drag(down, onMove, onEnd) {
    this.drawing.setPointerCapture(down.pointerId);
    this.drawing.onpointermove = (event) => onMove(pointerAt(this.drawing, event));
    this.drawing.onlostpointercapture = () => {
      this.drawing.onpointermove = null;
      onEnd?.();
    };
  }

  #pull(from, chosen, move, isAlone) {
    this.points = from.map((point, i) => {
      const gap = Math.abs(i - chosen) / from.length;
      const share = isAlone
        ? Number(!gap)
        : Math.exp(-0.5 * ((this.closed ? Math.min(gap, 1 - gap) : gap) / REACH) ** 2);
      return point.map((value, axis) => value + share * move[axis]);
    });
    this.#place();
  }

  #handle(i) {
    const onpointerdown = (down) => {
      const [from, [x0, y0]] = [this.points, pointerAt(this.drawing, down)];
      this.#drag(
        down,
        ([x, y]) => this.#pull(from, i, [x - x0, y - y0], down.shiftKey),
        this.onEdit,
      );
    };
    const onkeydown = (event) => {
      if (!ARROWS[event.key]) return;
      event.preventDefault();
      this.#pull(this.points, i, ARROWS[event.key], event.shiftKey);
      this.onEdit();
    };
    return svg("circle.handle", {
      tabindex: 0,
      "aria-label": `Point ${i}`,
      onpointerdown,
      onkeydown,
    });
  }
}
