// The rotating maximum-intensity projection of a PET, with its lesions ringed.

const ANGLES = 48;
const TURN_MILLISECONDS = 140;
const FAINTEST_SUV = 0.15;

export function letter(pen, [left, right]) {
  const { width, height } = pen.canvas;
  Object.assign(pen, { fillStyle: "#c9d3de", font: "20px system-ui", textAlign: "center" });
  pen.fillText(left, 14, height / 2);
  pen.fillText(right, width - 14, height / 2);
}

export class Projection {
  #angle = 0;
  #frames = [];

  constructor(canvas, form) {
    Object.assign(this, { pen: canvas.getContext("2d"), controls: form.elements });
    setInterval(
      () => this.controls.rotate.checked && !document.hidden && this.#turn(1),
      TURN_MILLISECONDS,
    );
    form.addEventListener("input", () => this.#turn(0));
    canvas.onkeydown = ({ key }) => {
      this.controls.rotate.checked &&= !key.startsWith("Arrow");
      this.#turn({ ArrowLeft: -1, ArrowRight: 1 }[key] ?? 0);
    };
  }

  update(suv, lesions, middle) {
    if (suv.data !== this.suv?.data) this.#frames = [];
    Object.assign(this, { suv, lesions, middle });
    this.#turn(0);
  }

  #turn(steps) {
    this.#angle = (this.#angle + steps + ANGLES) % ANGLES;
    const { pen, suv, middle } = this;
    const [cos, sin] = [Math.cos, Math.sin].map((of) => of((2 * Math.PI * this.#angle) / ANGLES));
    const across = ([x, y]) => (x - middle[0]) * cos + (y - middle[1]) * sin;
    const [side, height, pixel] = [
      pen.canvas.width,
      suv.high[2] - suv.low[2],
      Math.hypot(...suv.steps[2]),
    ];
    const scale = side / Math.max(420, height);
    const count = Math.ceil(side / scale / pixel);
    this.#frames[this.#angle] ??= this.#project(across, count, pixel);

    const image = new ImageData(count, suv.shape[0]);
    const top = Number(this.controls.top.value);
    this.#frames[this.#angle].forEach((value, i) =>
      image.data.fill(255 * (value / top) ** 0.8, 4 * i, 4 * i + 3).fill(255, 4 * i + 3, 4 * i + 4),
    );
    const small = new OffscreenCanvas(image.width, image.height);
    small.getContext("2d").putImageData(image, 0, 0);
    pen.clearRect(0, 0, side, side);
    pen.drawImage(
      small,
      (side - count * pixel * scale) / 2,
      (side - height * scale) / 2,
      count * pixel * scale,
      height * scale,
    );

    Object.assign(pen, { strokeStyle: "#00a0ff", lineWidth: 2 });
    for (const { centroid_mm: centre, length_mm: length } of this.controls.outlines.checked
      ? this.lesions
      : []) {
      pen.beginPath();
      pen.arc(
        side / 2 + across(centre) * scale,
        side / 2 + (suv.low[2] + height / 2 - centre[2]) * scale,
        6 + (length * scale) / 2,
        0,
        7,
      );
      pen.stroke();
    }
    letter(pen, Math.abs(cos) > Math.abs(sin) ? (cos > 0 ? "RL" : "LR") : sin > 0 ? "AP" : "PA");
  }

  #project(across, count, pixel) {
    const { suv } = this;
    const [depth, rows, columns] = suv.shape;
    const out = new Float32Array(count * depth);
    const column = (index) => across(suv.toMm(index)) / pixel + count / 2;
    const first = column([0, 0, 0]);
    const [byZ, byY, byX] = [
      [1, 0, 0],
      [0, 1, 0],
      [0, 0, 1],
    ].map((index) => column(index) - first);
    for (let z = 0, voxel = 0; z < depth; z++) {
      for (let y = 0; y < rows; y++) {
        for (let x = 0; x < columns; x++, voxel++) {
          const value = suv.data[voxel];
          if (value < FAINTEST_SUV) continue;
          const place = first + z * byZ + y * byY + x * byX,
            at = (depth - 1 - z) * count + (place | 0);
          if (place >= 0 && place < count && value > out[at]) out[at] = value;
        }
      }
    }
    return out;
  }
}
