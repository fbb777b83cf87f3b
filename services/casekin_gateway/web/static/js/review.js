// A reviewer's corrections: sent in order, and shown before the findings have them.

import { call, expectChange, takingTurns } from "./api.js";
import { $, guarded, isTyping, toast } from "./dom.js";
import { askBeforeLeaving } from "./session.js";

const NEAR_MM = 40; // Beyond a focus's diameter, for those who scroll past it before they judge.

export const isAt = (focus, point) =>
  focus.peak_mm.every((mm, axis) => Math.abs(mm - point?.[axis]) < 0.01);

export class Review {
  #afterTheRest = takingTurns();

  // `page` holds the `study`, the `unsent` corrections and the `focus` that is being looked at.
  constructor(page, reload, crosshair) {
    Object.assign(this, { page, reload, crosshair });
    askBeforeLeaving(() => page.now.unsent.length);
    addEventListener(
      "keydown",
      guarded((event) => this.#onKey(event)),
    );
  }

  get pending() {
    const { study, unsent } = this.page.now;
    const steps = study.history.filter((step) => step.is_pending);
    return [...steps.flatMap((step) => step.corrections), ...unsent];
  }

  // What is about to happen to a focus, if anything.
  fateOf(focus) {
    const own = this.pending.findLast(({ point_mm: point }) => isAt(focus, point));
    const isLeftOver =
      this.page.now.study.findings.candidates.includes(focus) &&
      this.pending.some(({ action }) => action === "finish");
    return own?.action ?? (isLeftOver ? "remove" : null);
  }

  decide(action, focus, more = {}) {
    if (action === "remove" && this.fateOf(focus) === action) return;
    return this.correct({ action, point_mm: focus.peak_mm, exact: true, ...more });
  }

  // A failure takes back all that wait behind it, or "finish" would dismiss a lost "confirm".
  correct(correction) {
    const { page } = this;
    const seen = page.now.study.revision;
    const without = () => page.now.unsent.filter((other) => other !== correction);
    page.set({ unsent: [...page.now.unsent, correction] });
    return this.#inTurn(async (path) => {
      if (!page.now.unsent.includes(correction)) return;
      try {
        await call("POST", `${path}?seen=${seen}`, correction);
      } catch (error) {
        page.set({ unsent: [], focus: correction.exact ? correction.point_mm : page.now.focus });
        throw new Error(`Not saved. ${error.message}`, { cause: error });
      }
      await this.reload();
      page.set({ unsent: without() });
    });
  }

  finish() {
    const { lesions, candidates } = this.page.now.study.findings;
    const [seen, doubted] = [lesions, candidates].map((foci) => foci.map((one) => one.peak_mm));
    return this.correct({ action: "finish", lesions_mm: seen, candidates_mm: doubted });
  }

  undo(step) {
    return this.#inTurn((path) => call("DELETE", `${path}/${step.id}`).then(() => this.reload()));
  }

  #inTurn(send) {
    const path = `/studies/${this.page.now.study.id}/corrections`;
    return this.#afterTheRest(() => send(path)).then(expectChange, (error) => toast(error.message));
  }

  #onKey(event) {
    const { key, repeat, ctrlKey, metaKey, altKey } = event;
    const { study, focus } = this.page.now;
    if (repeat || ctrlKey || metaKey || altKey || isTyping(event) || !$("#viewer canvas")) return;
    if (!study?.findings) return;
    const { candidates, lesions } = study.findings;
    const foci = [...candidates, ...lesions];
    const at = foci.findIndex((one) => isAt(one, focus));
    const look = (one) => this.page.set({ focus: one ? [...one.peak_mm] : null });
    const undecided = () => candidates.find((one) => !this.fateOf(one));
    const judge = (action) => {
      if (at < 0) return toast("Press R to look at the first focus.");
      const away = (one) => Math.hypot(...one.peak_mm.map((mm, i) => mm - this.crosshair()[i]));
      const shown = foci.reduce((best, one) => (away(one) < away(best) ? one : best));
      if (shown !== foci[at] || away(shown) > NEAR_MM + 12 * Math.cbrt(shown.volume_ml)) {
        look(shown);
        return toast("This is the focus nearest the crosshair. Press the key again to judge it.");
      }
      const isCandidate = at < candidates.length;
      if (isCandidate || action === "remove" || this.fateOf(foci[at]))
        this.decide(action, foci[at]);
      return look(undecided() ?? foci[Math.max(at + 1, candidates.length)]);
    };
    const actions = {
      r: () => look(undecided() ?? lesions[0]),
      j: () => look(foci[(at + 1) % foci.length]),
      k: () => look(foci.at(Math.max(at, 0) - 1)),
      a: () => judge("confirm"),
      x: () => judge("remove"),
      f: () => this.finish(),
    };
    actions[key.toLowerCase()]?.();
  }
}
