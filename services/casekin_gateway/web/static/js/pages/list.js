import { go, state } from "../address.js";
import { call, download, known, owns, takingTurns, watchIdentities } from "../api.js";
import { $, button, empty, h, show } from "../dom.js";
import { Note } from "../note.js";
import { courseOf } from "../outcomes.js";
import { askBeforeLeaving } from "../session.js";
import { Store } from "../store.js";
import { badgesOf, detailsOf, findingsOf, nameOf, pictureOf } from "../studies.js";

const path = `/lists/${known.number}`;
const page = new Store({ cases: [] });
const notes = new Map(); // By study.
const inTurn = takingTurns();
const change = (method, tail, body) => inTurn(() => call(method, path + tail, body)).then(draw);
const picture = (study) =>
  study.has_preview && h("img.preview", { src: pictureOf(study), alt: "" });
const once = (action) => (click) => click.detail < 2 && action();

function noteField({ study: { id }, note }) {
  const put = (text, old) => call("PUT", `${path}/studies/${id}`, { note: text, old_note: old });
  if (!notes.has(id)) notes.set(id, new Note(put, inTurn));
  return notes.get(id).show(note);
}

function exportDeck(withNotes) {
  if (withNotes && notes.values().some((note) => note.isUnsaved))
    throw new Error("A note is not saved yet, so the deck would lack it.");
  return download("cases.pptx", "GET", `${path}/deck.pptx?notes=${withNotes}`);
}

function entry(one, place, cases) {
  const { study, course } = one;
  const move = (text, position) =>
    button(
      text,
      once(() => change("PUT", `/studies/${study.id}`, { position })),
      "small",
      { disabled: !cases[position] && "disabled" },
    );
  const remove = async () => {
    const stored = (await call("GET", path)).cases.find((other) => other.study.id === study.id);
    const { field, isUnsaved } = notes.get(study.id);
    const note = [stored?.note, isUnsaved && field.value].filter(Boolean).join("\n\n");
    if (note && !confirm(`Remove the case, and its note? ${note}`)) return;
    await change("DELETE", `/studies/${study.id}`);
    notes.delete(study.id);
  };
  return h(
    "section.panel.listed",
    {},
    h("div", {}, picture(study)),
    h(
      "div",
      {},
      h(
        "p",
        {},
        h("a", { href: `/studies/${study.id}` }, nameOf(study)),
        h("span.quiet", {}, ` · ${detailsOf(study)} `),
        badgesOf(study, []),
      ),
      h("b", {}, findingsOf(study)),
      courseOf(study.id, course),
    ),
    h(
      "div",
      {},
      noteField(one),
      h(
        "div.row",
        {},
        move("Up", place - 1),
        move("Down", place + 1),
        button("Remove", once(remove), "small"),
      ),
    ),
  );
}

// For a room: it names nobody.
function slide({ study, course, note }, number, count) {
  const turn = (text, to) =>
    button(text, () => go({ slide: to }), "", { disabled: (to < 1 || to > count) && "disabled" });
  return [
    h(
      "div.row.heading",
      {},
      h("h1.spacer", {}, `Case ${number}: ${study.summary?.text ?? "not analysed"}`),
      turn("Back", number - 1),
      turn("Next", number + 1),
      button("End", () => go({ slide: null })),
    ),
    h(
      "div.slide",
      {},
      picture(study),
      h(
        "div",
        {},
        h("p", {}, [study.sex, study.tracer].filter(Boolean).join(" · ")),
        courseOf(study.id, course),
        h("details", {}, h("summary", {}, "Note"), note),
      ),
    ),
  ];
}

function heading({ name, owner, is_shared: isShared }) {
  const isOwn = owns({ owner });
  const check = (text, more) => h("label", {}, h("input", { type: "checkbox", ...more }), text);
  const withNotes = check("with notes");
  const erase = async () => {
    if (!confirm(`Delete ${name} and its notes?`)) return;
    await call("DELETE", path);
    location.assign("/lists");
  };
  return h(
    "div.inline.heading",
    {},
    isOwn
      ? h("input.title", {
          "aria-label": "Name",
          value: name,
          onchange: ({ target }) => change("PATCH", "", { name: target.value || name }),
        })
      : h("h1", {}, name),
    isOwn &&
      check("Shared with reviewers", {
        checked: isShared && "checked",
        onchange: ({ target }) => change("PATCH", "", { is_shared: target.checked }),
      }),
    h("span.spacer", {}),
    button("Present", () => go({ slide: 1 })),
    button("Export deck", () => inTurn(() => exportDeck(withNotes.control.checked)), "primary"),
    withNotes,
    isOwn && button("Delete", erase, "danger"),
  );
}

function draw() {
  return show($("#list"), async (isLatest) => {
    const number = Number(state().get("slide"));
    const list = await inTurn(() => call("GET", number ? `${path}?for_room=true` : path));
    const { cases } = list;
    if (isLatest()) page.set({ cases });
    const shown = Math.min(number, cases.length); // The list may shrink while a room looks on.
    if (number && !shown)
      return [empty("The list has no cases."), button("End", () => go({ slide: null }))];
    if (shown > 0) return slide(cases[shown - 1], shown, cases.length);
    return () => [
      heading(list),
      cases.length ? cases.map(entry) : empty("Add cases from their pages."),
    ];
  });
}

addEventListener("hashchange", draw);
askBeforeLeaving(() => notes.values().some((note) => note.isUnsaved));
addEventListener("keydown", ({ key }) => {
  const to = Number(state().get("slide")) + { ArrowRight: 1, ArrowLeft: -1 }[key];
  if (state().has("slide") && page.now.cases[to - 1]) go({ slide: to });
});
draw();
watchIdentities(() => page.now.cases.map(({ study }) => study), draw);
