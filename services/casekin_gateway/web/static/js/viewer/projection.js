// The PET's maximum-intensity projection, dark on light. A click goes to the voxel that it shows.

import { crosshair, fitted, letter, paint, ring, stretch } from "./painting.js";

const ANGLES = 48;
const TURN_MILLISECONDS = 140;
const FAINTEST_SUV = 0.15;
const REACH_PIXELS = 7; // Within which a click looks for the hottest point.

export class Projection {
  #angle = 0;
  #frames = new WeakMap();

  constructor(canvas, view, display) {
    Object.assign(this, { canvas, view, display });
    const redraw = fitted(canvas, (pen) => this.#draw(pen));
    const turn = (steps) => {
      this.#angle = (this.#angle + steps + ANGLES) % ANGLES;
      redraw();
    };
    view.watch(redraw, ["point", "volumes", "findings"]);
    display.watch(redraw, ["top", "outlines"]);
    setInterval(() => display.now.rotate && !document.hidden && turn(1), TURN_MILLISECONDS);
    canvas.onkeydown = ({ key }) => turn({ ArrowLeft: -1, ArrowRight: 1 }[key] ?? 0);
    canvas.onclick = ({ offsetX, offsetY }) => this.#goTo(offsetX, offsetY);
  }

  // The frame at this angle, and where it lies on the canvas.
  #layout() {
    const { suv } = this.view.now.volumes;
    const [cos, sin] = [Math.cos, Math.sin].map((of) => of((2 * Math.PI * this.#angle) / ANGLES));
    const [middleX, middleY, middleZ] = suv.low.map((mm, axis) => (mm + suv.high[axis]) / 2);
    const across = ([x, y]) => (x - middleX) * cos + (y - middleY) * sin;
    if (!this.#frames.has(suv.data)) this.#frames.set(suv.data, []);
    const frame = (this.#frames.get(suv.data)[this.#angle] ??= project(suv, across));
    const { width, height } = this.canvas;
    const tallMm = frame.height * Math.hypot(...suv.steps[0]);
    const scale = Math.min(height / tallMm, width / 400);
    const [wide, tall] = [frame.width * frame.pixelMm * scale, tallMm * scale];
    return {
      frame,
      scale,
      box: [(width - wide) / 2, (height - tall) / 2, wide, tall],
      pixelOf: (point) => [
        width / 2 + across(point) * scale,
        height / 2 + (middleZ - point[2]) * scale,
      ],
      sides: Math.abs(cos) > Math.abs(sin) ? (cos > 0 ? "RL" : "LR") : sin > 0 ? "AP" : "PA",
    };
  }

  #draw(pen) {
    const { frame, scale, box, pixelOf, sides } = this.#layout();
    const { findings, point } = this.view.now;
    const image = new ImageData(frame.width, frame.height);
    paint(image, { suv: frame.values }, this.display.now);
    pen.fillStyle = "#fff";
    pen.fillRect(0, 0, pen.canvas.width, pen.canvas.height);
    stretch(pen, image, ...box);
    for (const kind of this.display.now.outlines ? ["lesion", "candidate"] : [])
      for (const { centroid_mm: centre, volume_ml: ml } of findings[`${kind}s`])
        ring(pen, pixelOf(centre), 5 + 7 * Math.cbrt(ml) * scale, kind);
    crosshair(pen, pixelOf(point));
    letter(pen, sides);
  }

  #goTo(x, y) {
    const {
      frame,
      box: [left, top, wide, tall],
    } = this.#layout();
    let best = -1;
    frame.values.forEach((value, i) => {
      const away = Math.hypot(
        left + (((i % frame.width) + 0.5) * wide) / frame.width - x,
        top + ((Math.floor(i / frame.width) + 0.5) * tall) / frame.height - y,
      );
      if (away <= REACH_PIXELS && value > (frame.values[best] ?? 0)) best = i;
    });
    if (best >= 0) this.view.set({ point: this.view.now.volumes.suv.placeOf(frame.voxels[best]) });
  }
}

// The hottest value along each ray, and its voxel.
function project(suv, across) {
  const [height, rows, columns] = suv.shape;
  const pixelMm = Math.hypot(...suv.steps[2]);
  const width = Math.max(rows, columns);
  const [values, voxels] = [new Float32Array(width * height), new Uint32Array(width * height)];
  const column = (index) => across(suv.toMm(index)) / pixelMm + width / 2;
  const first = column([0, 0, 0]);
  const [byZ, byY, byX] = [0, 1, 2].map((axis) => column([0, 0, 0].with(axis, 1)) - first);
  for (let z = 0, voxel = 0; z < height; z++) {
    for (let y = 0; y < rows; y++) {
      for (let x = 0; x < columns; x++, voxel++) {
        const value = suv.data[voxel];
        if (value < FAINTEST_SUV) continue;
        const place = first + z * byZ + y * byY + x * byX;
        const at = (height - 1 - z) * width + (place | 0);
        if (place < 0 || place >= width || value <= values[at]) continue;
        values[at] = value;
        voxels[at] = voxel;
      }
    }
  }
  return { values, voxels, width, height, pixelMm };
}
