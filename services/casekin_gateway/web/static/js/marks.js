// Relevant and not relevant: they refine the search at once, and teach the chosen profile.

import { amend, state } from "./address.js";
import { call, isReviewer } from "./api.js";
import { $, badge, button, guarded, h, percent } from "./dom.js";

export async function offerProfiles(collection) {
  const query = collection ? `?${new URLSearchParams({ collection })}` : "";
  const profiles = await call("GET", `/profiles${query}`);
  $("[name=profile]").append(...profiles.map(({ name }) => new Option(name, name)));
}

export function labelShares(labels) {
  const fields = [...new Set(labels.map(({ field }) => field))].slice(0, 4);
  const ofField = (name) => labels.filter(({ field }) => field === name).slice(0, 3);
  const chip = ({ value, among_results: share, base_rate: rate }) =>
    badge(`“${value}”: ${percent(share)} here, ${percent(rate)} in all`);
  const group = (name) => h("span", {}, h("span.quiet", {}, `${name} `), ofField(name).map(chip));
  return h("div.row", {}, fields.map(group));
}

// The marks in the address, as a search takes them.
export function marked() {
  const marks = state().getAll("mark");
  const of = (sign) => marks.filter((mark) => mark[0] === sign).map((mark) => mark.slice(1));
  return { relevant: of("y"), not_relevant: of("n") };
}

export class Marks {
  #focus = null;

  // `query` gives the search's query, as the judgements at `path` take it.
  constructor(path, query) {
    Object.assign(this, { path, query });
    const undo = guarded(() => {
      const cards = [...document.querySelectorAll("#matches .card")];
      this.#focus = cards.findIndex((card) => card.contains(document.activeElement));
      return this.#take(this.#all().slice(-1));
    });
    $("#undo").onclick = undo;
    $("#reset").onclick = guarded(() => this.#take(this.#all()));
    addEventListener("keydown", ({ key, target, ctrlKey, metaKey, repeat }) => {
      if (repeat || ctrlKey || metaKey || target.matches("input, select")) return;
      const card = target.closest("#matches .card") ?? $("#matches .card:hover");
      if (key.toLowerCase() === "u") undo();
      else card?.querySelector(`[data-key="${CSS.escape(key.toLowerCase())}"]`)?.click();
    });
  }

  request() {
    const marks = marked();
    $("#marks").hidden = !this.#all().length;
    $("#mark-count").textContent =
      `${marks.relevant.length} relevant, ${marks.not_relevant.length} not`;
    return { ...marks, profile: state().get("profile") ?? "default" };
  }

  card(id, place, ...content) {
    const isRelevant = this.#all().includes(`y${id}`);
    const answered = JSON.stringify(this.query());
    const mark = (sign) => (click) => {
      if (click.detail > 1) return; // A double click would reach the card that slid into place.
      if (answered !== JSON.stringify(this.query())) return; // The card is about to be replaced.
      this.#focus = place;
      return sign === "y" && isRelevant ? this.#take([`y${id}`]) : this.#give(sign, id);
    };
    const pressed = { "aria-pressed": String(isRelevant) };
    const buttons = [
      button("Relevant", mark("y"), "small", { "data-key": "y", ...pressed }),
      button("Not relevant", mark("n"), "small", { "data-key": "n" }),
    ];
    const kind = `article.card.${isRelevant ? "relevant" : ""}`;
    return h(kind, { tabindex: 0, "data-id": id }, content, h("div.row", {}, buttons));
  }

  // The list is drawn anew after a mark, so the keyboard's place in it has to be given back.
  refocus() {
    const card = document.querySelectorAll("#matches .card")[this.#focus];
    // Where the pointer is on a card, the next key is meant for whichever one it is on by then.
    if (!$("#matches:hover")) card?.focus({ preventScroll: true });
    this.#focus = null;
  }

  #all() {
    return state().getAll("mark");
  }

  #give(sign, id) {
    amend({ mark: [...this.#all().filter((mark) => mark.slice(1) !== String(id)), sign + id] });
    return this.#store(String(id), sign === "y");
  }

  async #take(marks) {
    amend({ mark: this.#all().filter((mark) => !marks.includes(mark)) });
    for (const mark of marks) await this.#store(mark.slice(1), null);
  }

  // A mark is taken back where it was stored, whichever profile is chosen by then.
  async #store(id, isRelevant) {
    if (!isReviewer) return;
    const [query, chosen] = [this.query(), state().get("profile") ?? "default"];
    const key = JSON.stringify([this.path, query, id]);
    const taught = sessionStorage.getItem(key) ?? chosen;
    const send = (profile, mark) =>
      call("POST", this.path, { ...query, profile, marks: { [id]: mark } });
    if (isRelevant === null) sessionStorage.removeItem(key);
    else sessionStorage.setItem(key, chosen);
    if (isRelevant === null || taught !== chosen) await send(taught, null);
    if (isRelevant !== null) await send(chosen, isRelevant);
  }
}
