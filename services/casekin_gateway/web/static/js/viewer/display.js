// How the images are shown. The viewers of a page share one set of controls.

import { Store } from "../store.js";
import { zoomBy } from "./gestures.js";

export function displayOf(form) {
  const fields = form.elements;
  const valueOf = ({ type, name, value, checked }) =>
    type === "checkbox"
      ? checked
      : ({ window: value.split(",").map(Number), top: Number(value) }[name] ?? value);
  const named = [...fields].filter(({ name }) => name).map((field) => [field.name, valueOf(field)]);
  const display = new Store({ zoom: 1, ...Object.fromEntries(named) });
  const showScale = ({ top }) => {
    fields.top.value = top;
    form.querySelector(".scale").textContent = Number(top.toFixed(1));
  };
  form.oninput = ({ target }) => display.set({ [target.name]: valueOf(target) });
  for (const button of form.querySelectorAll("[data-zoom]"))
    button.onclick = () => zoomBy(display, Number(button.dataset.zoom));
  display.watch(showScale, ["top"]);
  showScale(display.now);
  return display;
}
