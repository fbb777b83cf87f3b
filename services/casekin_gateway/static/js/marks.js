// Relevant and not relevant: they refine the search at once, and teach the chosen profile.

import { go, state } from "./address.js";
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
  const text = (share) =>
    `${share.value} ${percent(share.among_results)} (all: ${percent(share.base_rate)})`;
  return h(
    "div.row",
    {},
    fields.map((name) =>
      h(
        "span",
        {},
        h("span.quiet", {}, `${name} `),
        ofField(name).map((share) => badge(text(share))),
      ),
    ),
  );
}

export class Marks {
  #focus = null;

  // `query` gives the search's query, as the judgements at `path` take it.
  constructor(path, query) {
    Object.assign(this, { path, query });
    const undo = guarded(() => this.#take(this.#all().slice(-1)));
    $("#undo").onclick = undo;
    $("#reset").onclick = guarded(() => this.#take(this.#all()));
    addEventListener("keydown", ({ key, target, ctrlKey, metaKey }) => {
      if (key === "u" && !ctrlKey && !metaKey && !target.matches("input, select")) undo();
    });
  }

  request() {
    const of = (sign) =>
      this.#all()
        .filter((mark) => mark[0] === sign)
        .map((mark) => mark.slice(1));
    const [relevant, rejected] = [of("y"), of("n")];
    $("#marks").hidden = !this.#all().length;
    $("#mark-count").textContent = `${relevant.length} relevant, ${rejected.length} not`;
    return { relevant, not_relevant: rejected, profile: state().get("profile") ?? "default" };
  }

  card(id, place, ...content) {
    const isRelevant = this.#all().includes(`y${id}`);
    const mark = (sign) => {
      this.#focus = place;
      return sign === "y" && isRelevant ? this.#take([`y${id}`]) : this.#give(sign, id);
    };
    const onkeydown = ({ key, ctrlKey, metaKey }) =>
      ["y", "n"].includes(key) && !ctrlKey && !metaKey && mark(key);
    const buttons = h(
      "div.row",
      {},
      button("Relevant", () => mark("y"), "small", { "aria-pressed": String(isRelevant) }),
      button("Not relevant", () => mark("n"), "small"),
    );
    return h(
      `article.card.${isRelevant ? "relevant" : ""}`,
      { tabindex: 0, "data-id": id, onkeydown },
      content,
      buttons,
    );
  }

  // The list is drawn anew after a mark, so the keyboard's place in it has to be given back.
  refocus() {
    if (this.#focus !== null)
      document.querySelectorAll("#matches .card")[this.#focus]?.focus({ preventScroll: true });
    this.#focus = null;
  }

  #all() {
    return state().getAll("mark");
  }

  #give(sign, id) {
    go({ mark: [...this.#all().filter((mark) => mark.slice(1) !== String(id)), sign + id] });
    return this.#store({ [id]: sign === "y" });
  }

  #take(marks) {
    go({ mark: this.#all().filter((mark) => !marks.includes(mark)) });
    return (
      marks.length && this.#store(Object.fromEntries(marks.map((mark) => [mark.slice(1), null])))
    );
  }

  #store(marks) {
    return (
      isReviewer &&
      call("POST", this.path, {
        ...this.query(),
        profile: state().get("profile") ?? "default",
        marks,
      })
    );
  }
}
