// One slice through the crosshair. The patient's right is on the screen's left.

import {
  crosshair,
  css,
  fitted,
  label,
  letter,
  outline,
  paint,
  ring,
  stretch,
} from "./painting.js";

// The patient axes that run right and down the screen, with their signs, and the edge letters.
export const PLANES = {
  axial: { right: 0, down: 1, downSign: 1, through: 2, letters: "RL" },
  coronal: { right: 0, down: 2, downSign: -1, through: 1, letters: "RL" },
  sagittal: { right: 1, down: 2, downSign: -1, through: 0, letters: "AP" },
};
const FIELD_MM = 340; // Across a pane's shorter side, without zoom.
const MOVING_SAMPLES = 110_000; // A slice is drawn coarser until it rests.

export class Pane {
  #image = null;
  #sampled = [];

  constructor(canvas, plane, view, display) {
    Object.assign(this, { canvas, plane, view, display });
    const redraw = fitted(canvas, (pen) => this.#draw(pen));
    for (const store of [view, display]) store.watch(redraw);
  }

  get pixelMm() {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    return FIELD_MM / this.display.now.zoom / Math.min(width, height);
  }

  pointAt(x, y) {
    const [{ right, down, downSign }, { point, middle }] = [this.plane, this.view.now];
    const { clientWidth: width, clientHeight: height } = this.canvas;
    return point
      .with(right, middle[right] + (x - width / 2) * this.pixelMm)
      .with(down, middle[down] + downSign * (y - height / 2) * this.pixelMm);
  }

  #pixelOf(point) {
    const [{ right, down, downSign }, { middle }] = [this.plane, this.view.now];
    return [
      this.canvas.width / 2 + (point[right] - middle[right]) / this.pixelMm,
      this.canvas.height / 2 + (downSign * (point[down] - middle[down])) / this.pixelMm,
    ];
  }

  #draw(pen) {
    const [{ point, findings, ruler }, { through }] = [this.view.now, this.plane];
    stretch(pen, this.#slice(), 0, 0, pen.canvas.width, pen.canvas.height);
    for (const { centre_mm: centre, radius_mm: radius } of Object.values(findings.references)) {
      const squared = radius ** 2 - (centre[through] - point[through]) ** 2;
      if (squared > 0 && this.display.now.outlines)
        ring(pen, this.#pixelOf(centre), Math.sqrt(squared) / this.pixelMm, "guide");
    }
    if (ruler?.every((end) => end[through] === point[through])) this.#drawRuler(pen, ruler);
    crosshair(pen, this.#pixelOf(point));
    letter(pen, this.plane.letters);
  }

  #drawRuler(pen, [from, to]) {
    const [start, end] = [this.#pixelOf(from), this.#pixelOf(to)];
    Object.assign(pen, { strokeStyle: css("guide"), lineWidth: 2 });
    pen.stroke(new Path2D(`M${start}L${end}`));
    label(pen, `${lengthOf([from, to]).toFixed(1)} mm`, end[0], end[1] - 10);
  }

  #slice() {
    const { volumes, original, isMoving } = this.view.now;
    const { width, height } = this.canvas;
    const corner = this.pointAt(0, 0);
    const ct = (this.plane === PLANES.axial && original) || volumes.ct;
    const inputs = [`${corner} ${width} ${height}`, this.display.now, volumes, ct];
    const isSame = inputs.every((input, i) => input === this.#sampled[i]);
    if (isSame && (isMoving || this.#image.width === width)) return this.#image;
    const coarse = isMoving ? Math.max(1, Math.sqrt((width * height) / MOVING_SAMPLES)) : 1;
    const image = new ImageData(Math.round(width / coarse), Math.round(height / coarse));
    const [x, y] = [width / image.width, height / image.height];
    const move = (to) => to.map((mm, axis) => mm - corner[axis]);
    const geometry = [
      this.pointAt(x / 2, y / 2),
      move(this.pointAt(x, 0)),
      move(this.pointAt(0, y)),
      image,
    ];
    const { mode, outlines } = this.display.now;
    const samples = {
      ct: mode !== "pet" && ct?.plane(...geometry, { fill: -1000 }),
      suv: (mode !== "ct" || !ct) && volumes.suv.plane(...geometry),
    };
    paint(image, samples, this.display.now);
    if (outlines) outline(image, volumes.labels.plane(...geometry, { smooth: false }));
    [this.#image, this.#sampled] = [image, inputs];
    return image;
  }
}

export const lengthOf = ([from, to]) => Math.hypot(...from.map((mm, axis) => mm - to[axis]));
