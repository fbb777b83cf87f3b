// Linked fused slices. The patient's right is on the screen's left.

import { $, h } from "./dom.js";
import { letter, Projection } from "./projection.js";

const SIDE = 400;
const FIELD_MM = 420;
// The patient axes that run right and down the screen, with their signs, and the edge letters.
const PLANES = {
  axial: { right: 0, down: 1, downSign: 1, through: 2, letters: "RL" },
  coronal: { right: 0, down: 2, downSign: -1, through: 1, letters: "RL" },
  sagittal: { right: 1, down: 2, downSign: -1, through: 0, letters: "AP" },
};
const [FIRST_LESION, LAST_LESION, CANDIDATE, MEDIASTINUM] = [10, 240, 255, 3];
const colourOf = (label) =>
  label === CANDIDATE
    ? [190, 190, 130]
    : label >= FIRST_LESION && label <= LAST_LESION
      ? [0, 160, 255]
      : [70, 130, 105];

export class Viewer {
  #images = {};
  #stale = new Set();

  constructor(volumes, findings) {
    const lungs = findings.organs.slice(0, 2).map((organ) => organ.centroid_mm);
    const around = lungs.length ? lungs : [volumes.suv.low, volumes.suv.high];
    this.middle = [0, 1, 2].map(
      (axis) => around.reduce((sum, point) => sum + point[axis], 0) / around.length,
    );
    this.point = [...(findings.lesions[0]?.peak_mm ?? this.middle)];
    this.form = $("#display");
    this.projection = new Projection($("#projection"), this.form);
    for (const [name, plane] of Object.entries(PLANES)) this.#listen($(`#${name}`), plane);
    this.form.oninput = () => this.#redraw(...Object.keys(PLANES));
    this.update(volumes, findings);
  }

  update(volumes, findings) {
    this.volumes = volumes;
    this.projection.update(volumes.suv, findings.lesions, this.middle);
    this.jumpTo(this.point);
  }

  jumpTo(point) {
    this.point = [...point];
    if (Math.abs(point[2] - this.middle[2]) > 0.45 * FIELD_MM) this.middle[2] = point[2];
    this.#read(point);
    this.#redraw(...Object.keys(PLANES));
  }

  #listen(canvas, plane) {
    const under = ({ offsetX, offsetY }) =>
      this.#place(plane, offsetX / canvas.clientWidth, offsetY / canvas.clientHeight);
    const step = (count, axis = plane.through) => {
      const { low, high } = this.volumes.suv;
      this.point[axis] = Math.min(high[axis], Math.max(low[axis], this.point[axis] + 2 * count));
      if (Math.abs(this.point[2] - this.middle[2]) > 0.45 * FIELD_MM)
        return this.jumpTo(this.point);
      this.#read(this.point);
      return this.#redraw(...Object.keys(PLANES).filter((other) => PLANES[other].through === axis));
    };
    canvas.onpointerdown = (event) => this.jumpTo(under(event));
    canvas.onpointermove = (event) =>
      event.buttons ? this.jumpTo(under(event)) : this.#read(under(event));
    canvas.onwheel = (event) => {
      event.preventDefault();
      step(-Math.sign(event.deltaY));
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

  // The point at a share of the way across and down a view.
  #place(plane, across, along) {
    const point = [...this.point];
    point[plane.right] = this.middle[plane.right] + (across - 0.5) * FIELD_MM;
    point[plane.down] = this.middle[plane.down] + plane.downSign * (along - 0.5) * FIELD_MM;
    return point;
  }

  #read(point) {
    const [suv, hounsfield] = [
      this.volumes.suv.at(point, NaN),
      this.volumes.ct?.at(point, NaN) ?? NaN,
    ];
    const shown = (value, digits) => (Number.isNaN(value) ? "–" : value.toFixed(digits));
    const position = point.map((mm) => mm.toFixed(0)).join(", ");
    $("#readout").replaceChildren(
      `SUV ${shown(suv, 1)} · ${shown(hounsfield, 0)} HU `,
      h("span.quiet", {}, `at ${position} mm`),
    );
  }

  #redraw(...names) {
    if (!this.#stale.size) requestAnimationFrame(() => this.#draw());
    for (const name of names) this.#stale.add(name);
  }

  #draw() {
    $("#scale-top").textContent = this.form.elements.top.value;
    for (const [name, plane] of Object.entries(PLANES)) {
      if (this.#stale.delete(name)) this.#images[name] = this.#fused(plane);
      const pen = $(`#${name}`).getContext("2d");
      const at = (axis, sign) =>
        SIDE * (0.5 + (sign * (this.point[axis] - this.middle[axis])) / FIELD_MM);
      const [x, y] = [at(plane.right, 1), at(plane.down, plane.downSign)];
      pen.putImageData(this.#images[name], 0, 0);
      pen.fillStyle = "#6fd39a";
      for (const side of [-26, 12]) {
        pen.fillRect(x + side, y, 14, 1.5);
        pen.fillRect(x, y + side, 1.5, 14);
      }
      letter(pen, plane.letters);
    }
  }

  #fused(plane) {
    const move = (axis, sign) => [0, 1, 2].map((i) => (i === axis ? (sign * FIELD_MM) / SIDE : 0));
    const geometry = [
      this.#place(plane, 0.5 / SIDE, 0.5 / SIDE),
      move(plane.right, 1),
      move(plane.down, plane.downSign),
      SIDE,
    ];
    const [ct, suv] = [
      this.volumes.ct?.plane(...geometry, { fill: -1000 }) ??
        new Float32Array(SIDE ** 2).fill(-1000),
      this.volumes.suv.plane(...geometry),
    ];
    const { window, top, outlines } = this.form.elements;
    const [[width, level], hottest] = [window.value.split(",").map(Number), Number(top.value)];
    const image = new ImageData(SIDE, SIDE);
    const { data } = image;
    for (let i = 0; i < ct.length; i++) {
      const heat = Math.min(1, Math.max(0, suv[i] / hottest)),
        opacity = Math.min(0.9, 1.3 * heat);
      const grey = (1 - opacity) * 215 * Math.min(1, Math.max(0, (ct[i] - level) / width + 0.5));
      data[4 * i] = grey + opacity * 255 * Math.min(1, 3 * heat);
      data[4 * i + 1] = grey + opacity * 255 * Math.min(1, Math.max(0, 3 * heat - 1));
      data[4 * i + 2] = grey + opacity * 255 * Math.max(0, 3 * heat - 2);
      data[4 * i + 3] = 255;
    }
    const labels = outlines.checked
      ? this.volumes.labels.plane(...geometry, { smooth: false })
      : [];
    for (let i = SIDE; i < labels.length - SIDE; i++) {
      const label = labels[i];
      const isEdge =
        label > labels[i - 1] ||
        label > labels[i + 1] ||
        label > labels[i - SIDE] ||
        label > labels[i + SIDE];
      if (isEdge && label !== MEDIASTINUM) data.set(colourOf(label), 4 * i);
    }
    return image;
  }
}
