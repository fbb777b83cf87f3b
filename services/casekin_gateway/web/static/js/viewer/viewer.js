// A study's projection and slices, about one crosshair.

import { h } from "../dom.js";
import { Store } from "../store.js";
import { listen } from "./gestures.js";
import { lengthOf, Pane, PLANES } from "./pane.js";
import { Projection } from "./projection.js";
import { loadOriginalSlice, loadSuv, loadVolumes } from "./volumes.js";

const REST_MILLISECONDS = 150;
const IN_VIEW_MM = 160; // From the middle, without zoom.

export class Viewer {
  view = new Store({}); // Its point, the panes' middle, the ruler, volumes and findings.
  #resting;
  #loading;
  #reading;

  constructor(container, display) {
    Object.assign(this, { container, display });
    this.readout = h("output.readout.figures", {});
  }

  // Volumes that have not changed are kept.
  async show({ id, findings }) {
    const loading = (this.#loading = loadVolumes(id, this.view.now.volumes));
    const volumes = await loading;
    if (loading !== this.#loading) return;
    const isFirst = !this.view.now.volumes;
    const middle = volumes.suv.low.map((mm, axis) => (mm + volumes.suv.high[axis]) / 2);
    this.study = id;
    const { volumes: before, original: held } = this.view.now;
    const original = volumes.ct?.file === before?.ct?.file ? held : null;
    this.view.set({ volumes, findings, original });
    if (!isFirst) return original || this.#stir();
    const point = this.view.now.point ?? findings.lesions[0]?.peak_mm ?? middle;
    this.view.set({ point, middle: middle.with(2, point[2]) });
    this.#build();
  }

  jumpTo(point) {
    this.view.set({ point: [...point] });
  }

  #build() {
    const { view, display, container } = this;
    const canvas = (name) =>
      h(`canvas.${name}`, {
        tabindex: 0,
        "aria-label": `The ${name} view. The arrow keys move through it.`,
        ondblclick: ({ target }) => target.classList.toggle("large"),
      });
    const read = (point) => this.#read(point);
    const panes = Object.entries(PLANES).map(
      ([name, plane]) => new Pane(canvas(name), plane, view, display),
    );
    for (const pane of panes) listen(pane, read);
    const parts = [new Projection(canvas("projection"), view, display), ...panes];
    container.replaceChildren(
      h(
        "div.panes",
        {},
        parts.map((part) => part.canvas),
      ),
      this.readout,
    );
    view.watch(({ point }) => read(point), ["point", "ruler", "volumes", "original"]);
    view.watch(() => this.#follow(), ["point"]);
    view.watch(() => this.#stir(), ["point", "middle"]);
    display.watch(() => this.#stir(), ["top", "window", "zoom", "mode"]);
    display.watch(() => this.#follow(), ["zoom"]);
    read(view.now.point);
    this.#stir();
  }

  // The panes keep the crosshair in sight.
  #follow() {
    const { point, middle } = this.view.now;
    const reach = IN_VIEW_MM / this.display.now.zoom;
    if (this.container.querySelector("canvas:active:not(.projection)")) return; // It is dragged.
    const followed = middle.map((mm, axis) =>
      Math.abs(point[axis] - mm) > reach ? point[axis] : mm,
    );
    if (String(followed) !== String(middle)) this.view.set({ middle: followed });
  }

  // Once the view rests, it is drawn finely, with the CT slice as the scanner made it.
  #stir() {
    const { point, original, volumes } = this.view.now;
    this.view.set({ isMoving: true, original: original?.z === point[2] ? original : null });
    clearTimeout(this.#resting);
    this.#resting = setTimeout(async () => {
      this.view.set({ isMoving: false });
      if (this.view.now.original || !volumes.ct || this.display.now.mode === "pet") return;
      const slice = await loadOriginalSlice(this.study, point[2]);
      const { now } = this.view;
      if (slice && now.point[2] === point[2] && now.volumes.ct?.file === volumes.ct.file)
        this.view.set({ original: slice });
    }, REST_MILLISECONDS);
  }

  // An average would understate a small lesion, so the measured value is asked for.
  #read(point) {
    const { suv } = this.view.now.volumes;
    clearTimeout(this.#reading);
    this.#tell(point, suv.isAveraged ? null : suv.at(point, NaN));
    if (!suv.isAveraged) return;
    const reading = (this.#reading = setTimeout(async () => {
      const measured = await loadSuv(this.study, point);
      if (reading === this.#reading) this.#tell(point, measured ?? NaN);
    }, REST_MILLISECONDS));
  }

  #tell(point, suv) {
    const { volumes, original, ruler } = this.view.now;
    const ct = original?.z === point[2] ? original : volumes.ct;
    const shown = (value, digits) => (Number.isNaN(value) ? "–" : value.toFixed(digits));
    const hu = `${ct?.isAveraged ? "about " : ""}${shown(ct?.at(point, NaN) ?? NaN, 0)} HU`;
    this.readout.replaceChildren(
      `SUV ${suv === null ? "…" : shown(suv, 1)} · ${hu} `,
      h("span.quiet", {}, `at ${point.map((mm) => mm.toFixed(0)).join(", ")} mm`),
      ruler ? ` · ruler ${lengthOf(ruler).toFixed(1)} mm` : "",
    );
  }
}
