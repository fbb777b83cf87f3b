// Volumes in patient space (LPS, mm), and planes through them.

import { call, request } from "../api.js";

const ARRAYS = { int16: Int16Array, float32: Float32Array, uint8: Uint8Array };
const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
const cross = (a, b) => [
  a[1] * b[2] - a[2] * b[1],
  a[2] * b[0] - a[0] * b[2],
  a[0] * b[1] - a[1] * b[0],
];

class Volume {
  constructor({ shape, origin_mm: origin, steps_mm: steps, file, is_averaged: isAveraged }, data) {
    const duals = [0, 1, 2].map((i) => cross(steps[(i + 1) % 3], steps[(i + 2) % 3]));
    Object.assign(this, { shape, origin, steps, file, isAveraged, data });
    this.inverse = duals.map((dual, i) => dual.map((value) => value / dot(dual, steps[i])));
    this.low = origin;
    this.high = this.toMm(shape.map((size) => size - 1));
  }

  toMm(index) {
    return this.origin.map(
      (start, axis) =>
        start +
        dot(
          index,
          this.steps.map((step) => step[axis]),
        ),
    );
  }

  // A rectangle of samples. `corner` is the first, and `right` and `down` are one pixel's moves.
  plane(corner, right, down, { width, height }, { smooth = true, fill = 0 } = {}) {
    const moved = (vector) => this.inverse.map((row) => dot(row, vector));
    const [z0, y0, x0] = moved(corner.map((value, axis) => value - this.origin[axis]));
    const [[zu, yu, xu], [zv, yv, xv]] = [moved(right), moved(down)];
    const [{ data }, [depth, rows, columns]] = [this, this.shape];
    const [out, slab] = [new Float32Array(width * height).fill(fill), rows * columns];
    for (let v = 0; v < height; v++) {
      for (let u = 0; u < width; u++) {
        const z = z0 + u * zu + v * zv,
          y = y0 + u * yu + v * yv,
          x = x0 + u * xu + v * xv;
        if (
          z <= -0.5 ||
          y <= -0.5 ||
          x <= -0.5 ||
          z >= depth - 0.5 ||
          y >= rows - 0.5 ||
          x >= columns - 0.5
        )
          continue;
        const k = z | 0,
          j = y | 0,
          i = x | 0;
        if (!smooth || j >= rows - 1 || i >= columns - 1) {
          out[v * width + u] =
            data[((z + 0.5) | 0) * slab + ((y + 0.5) | 0) * columns + ((x + 0.5) | 0)];
          continue;
        }
        const at = k * slab + j * columns + i;
        const below = bilinear(data, at, columns, x - i, y - j);
        out[v * width + u] =
          k < depth - 1
            ? below + (z - k) * (bilinear(data, at + slab, columns, x - i, y - j) - below)
            : below;
      }
    }
    return out;
  }

  placeOf(voxel) {
    const [, rows, columns] = this.shape;
    return this.toMm([
      Math.floor(voxel / (rows * columns)),
      Math.floor(voxel / columns) % rows,
      voxel % columns,
    ]);
  }

  at(point, fill = 0) {
    return this.plane(
      point,
      [0, 0, 0],
      [0, 0, 0],
      { width: 1, height: 1 },
      { smooth: false, fill },
    )[0];
  }
}

function bilinear(data, at, columns, across, along) {
  const near = data[at] + across * (data[at + 1] - data[at]);
  return (
    near +
    along * (data[at + columns] + across * (data[at + columns + 1] - data[at + columns]) - near)
  );
}

// Files are named by their content, so those in `held` are not fetched again.
export async function loadVolumes(study, held = {}) {
  const places = Object.entries(await call("GET", `/studies/${study}/volumes`));
  const load = async ([name, place]) => {
    if (held[name]?.file === place.file) return [name, new Volume(place, held[name].data)];
    const response = await request("GET", `/studies/${study}/volumes/${place.file}`);
    return [name, new Volume(place, new ARRAYS[place.dtype](await response.arrayBuffer()))];
  };
  return Object.fromEntries(await Promise.all(places.map(load)));
}

// Null where the originals are gone, or cannot be reached: the coarser CT is shown then.
export async function loadOriginalSlice(study, z) {
  const response = await request("GET", `/studies/${study}/slice?z_mm=${z}`).catch(() => null);
  if (response?.status !== 200) return null;
  const place = JSON.parse(response.headers.get("X-Voxels"));
  return Object.assign(new Volume(place, new Int16Array(await response.arrayBuffer())), { z });
}

export const loadSuv = (study, [x, y, z]) =>
  call("GET", `/studies/${study}/suv?x_mm=${x}&y_mm=${y}&z_mm=${z}`).catch(() => null);
