// Relevant and not relevant: they refine the search at once, and teach the chosen profile.

import { state } from "./address.js";
import { call, isReviewer, takingTurns } from "./api.js";
import { $, badge, button, guarded, h, isTyping, percent } from "./dom.js";

export async function offerProfiles(collection) {
  const query = collection ? `?${new URLSearchParams({ collection })}` : "";
  const profiles = await call("GET", `/profiles${query}`);
  $("[name=profile]").append(...profiles.map(({ name }) => new Option(name, name)));
}

export function shareLine(field, shares, known, unknown) {
  const chip = ({ value, count, rate }) =>
    badge(`${value}: ${count} of ${known} (${percent(rate)} in all)`);
  const rest = unknown > 0 && h("span.quiet", {}, `${unknown} unknown`);
  return h("div.shares", {}, h("span.quiet", {}, `${field} `), shares.map(chip), rest);
}

export function labelShares(labels) {
  const line = ([field, own]) =>
    shareLine(
      field,
      own.slice(0, 3).map((one) => ({ ...one, rate: one.base_rate })),
      own.reduce((sum, { count }) => sum + count, 0),
      own[0].unknown,
    );
  return h(
    "div.row",
    {},
    Object.entries(Object.groupBy(labels, ({ field }) => field))
      .slice(0, 4)
      .map(line),
  );
}

export const undoMarks = (marks, collection) =>
  call("POST", "/judgements/undoing", {
    collection,
    marks: marks.map(({ profile, search, item }) => ({ profile, search, item })),
  });

// A reviewer's marks are in the database. A reader's teach nothing, and last as long as the tab.
function keeper(path, query, collection) {
  if (isReviewer)
    return {
      read: () => call("POST", `${path}/own`, query),
      give: (item, isRelevant, profile) =>
        call("POST", path, { ...query, profile, marks: { [item]: isRelevant } }),
      take: (marks) => marks.length && undoMarks(marks, collection),
    };
  const key = JSON.stringify([path, query]);
  const read = () => JSON.parse(sessionStorage.getItem(key) ?? "[]");
  const write = (marks) => sessionStorage.setItem(key, JSON.stringify(marks));
  return {
    read,
    give: (item, isRelevant) => write([...read(), { item, is_relevant: isRelevant }]),
    take: (marks) => write(read().filter(({ item }) => !marks.some((one) => one.item === item))),
  };
}

// As a search takes them. The latest on a result holds.
function asRequest(marks) {
  const latest = [...new Map(marks.map((mark) => [mark.item, mark.is_relevant]))];
  const of = (wanted) =>
    latest.filter(([, isRelevant]) => isRelevant === wanted).map(([item]) => item);
  return { relevant: of(true), not_relevant: of(false) };
}

export const marksOn = async (study) => asRequest(await keeper("/judgements", { study }).read());
const profile = () => state().get("profile") ?? "default";

export class Marks {
  #focus = null;
  #relevant = [];
  #steps = new Map(); // By query, what this page has done. Before that, undo goes by the marks.
  #inTurn = takingTurns();

  // `query` gives the search's query, as the judgements at `path` take it.
  constructor(path, query, redraw, collection) {
    Object.assign(this, { path, query, redraw, collection });
    const undo = guarded(() => {
      const cards = [...document.querySelectorAll("#matches .card")];
      this.#focus = cards.findIndex((card) => card.contains(document.activeElement));
      return this.#change(async ({ read, give, take }) => {
        const [marks, step] = [await read(), this.#stepsHere().pop()];
        const given = step ? marks.filter((one) => one.item === step.item && step.isGiven) : marks;
        await take(given.slice(-1));
        if (step?.before) await give(step.item, step.before.is_relevant, step.before.profile);
      });
    });
    $("#undo").onclick = ({ detail }) => detail < 2 && undo();
    $("#reset").onclick = guarded(() =>
      this.#change(async ({ read, take }) => {
        await take(await read());
        this.#stepsHere().length = 0;
      }),
    );
    // The keys are for the card under the pointer, and no longer for a filter or another card.
    $("#matches").onpointermove = () =>
      $(
        "#options :focus, #matches .card:not(:hover):focus, #matches .card:not(:hover) :focus",
      )?.blur();
    addEventListener("visibilitychange", () => document.hidden || redraw()); // After another tab.
    addEventListener("keydown", (event) => {
      const { key, target, ctrlKey, metaKey, repeat } = event;
      if (repeat || ctrlKey || metaKey || isTyping(event)) return;
      const card = target.closest("#matches .card") ?? $("#matches .card:hover");
      const isMeant = card || (this.#stepsHere().length && !$("#viewer:hover"));
      if (key.toLowerCase() === "u" && isMeant) undo();
      else card?.querySelector(`[data-key="${CSS.escape(key.toLowerCase())}"]`)?.click();
    });
  }

  async request() {
    const marks = asRequest(await keeper(this.path, this.query(), this.collection).read());
    const counts = [marks.relevant.length, marks.not_relevant.length];
    this.#relevant = marks.relevant;
    $("#marks").hidden = !counts.some(Boolean);
    $("#mark-count").textContent = `${counts[0]} relevant, ${counts[1]} not`;
    return { ...marks, profile: profile() };
  }

  card(id, place, ...content) {
    const [item, answered] = [String(id), JSON.stringify(this.query())];
    const isRelevant = this.#relevant.includes(item);
    const status = h("span.quiet", { role: "status" });
    const mark = (wanted) => async (click) => {
      if (click.detail > 1) return; // A double click would reach the card that slid into place.
      if (answered !== JSON.stringify(this.query())) return; // The card is about to be replaced.
      [this.#focus, status.textContent] = [place, "Saving…"];
      await this.#change(async ({ read, give, take }) => {
        const before = (await read()).findLast((one) => one.item === item);
        const isGiven = !(wanted && isRelevant);
        await (isGiven ? give(item, wanted, profile()) : take(before ? [before] : []));
        this.#stepsHere().push({ item, before, isGiven });
      }).catch((error) => {
        status.replaceChildren(h("span.problem", {}, "Not saved. Try again."));
        throw error;
      });
    };
    const pressed = { "aria-pressed": String(isRelevant) };
    const buttons = [
      button("Relevant", mark(true), "small", { "data-key": "y", ...pressed }),
      button("Not relevant", mark(false), "small", { "data-key": "n" }),
    ];
    const kind = `article.card.${isRelevant ? "relevant" : ""}`;
    return h(kind, { tabindex: 0, "data-id": id }, content, h("div.row", {}, buttons, status));
  }

  // The list is drawn anew after a mark, so the keyboard's place in it has to be given back.
  refocus() {
    const card = document.querySelectorAll("#matches .card")[this.#focus];
    // Where the pointer is on a card, the next key is meant for whichever one it is on by then.
    if (!$("#matches:hover")) card?.focus({ preventScroll: true });
    this.#focus = null;
  }

  #stepsHere() {
    const query = JSON.stringify(this.query());
    if (!this.#steps.has(query)) this.#steps.set(query, []);
    return this.#steps.get(query);
  }

  // One at a time, so that an undo never overtakes its mark.
  async #change(work) {
    if (!this.query()) return;
    const own = keeper(this.path, this.query(), this.collection);
    await this.#inTurn(() => work(own));
    await this.redraw();
  }
}
