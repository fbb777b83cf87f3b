// A note that is saved at each pause in typing. It outlives the redrawing of its page.

import { guarded, h } from "./dom.js";

const PAUSE_MILLISECONDS = 1500;

export class Note {
  #stored = "";
  #pausing;

  // `put` takes the new text and the one that it began from. `inTurn` keeps the requests in order.
  constructor(put, inTurn) {
    const save = () => inTurn(() => this.#save(put));
    const oninput = () => {
      clearTimeout(this.#pausing);
      this.#pausing = setTimeout(guarded(save), PAUSE_MILLISECONDS);
    };
    const about = { "aria-label": "Note", placeholder: "Note", maxlength: 4000 };
    this.field = h("textarea", { ...about, oninput, onchange: save });
    this.status = h("span.problem", { role: "status" });
  }

  get isUnsaved() {
    return this.field.value !== this.#stored.replaceAll(/\r\n?/g, "\n"); // As a field ends lines.
  }

  show(stored) {
    if (!this.isUnsaved) this.field.value = this.#stored = stored;
    return [this.field, this.status];
  }

  async #save(put) {
    if (!this.isUnsaved) return;
    const text = this.field.value;
    this.status.textContent = "Not saved.";
    await put(text, this.#stored);
    this.#stored = text;
    this.status.textContent = "";
  }
}
