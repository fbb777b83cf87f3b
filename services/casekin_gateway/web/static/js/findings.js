// A study's lesions and candidates, and a reviewer's corrections to them.
import { call, expectChange, isReviewer, known } from "./api.js";
import { findingsOf } from "./studies.js";
import { $, button, h, rounded, stats, table, toast } from "./dom.js";

const THRESHOLDS = [0.2, 0.3, 0.4, 0.5, 0.6];
const path = `/studies/${known.study}/corrections`;

export async function correct(action, point, fraction) {
  await call("POST", path, { action, point_mm: point, fraction });
  expectChange();
  toast("The study is being measured again.");
}

const act = (text, action, focus) =>
  isReviewer && button(text, () => correct(action, focus.peak_mm), "small");

function redraw(lesion) {
  const options = THRESHOLDS.map((share) => new Option(`at ${100 * share}% of its maximum`, share));
  const onchange = ({ target }) => correct("threshold", lesion.peak_mm, target.value);
  const attributes = { "aria-label": "Threshold", onchange };
  return isReviewer && h("select.small.redraw", attributes, new Option("Redraw", ""), options);
}

export function findingsPanel(study, jumpTo) {
  const { summary, findings, places, corrections, notes } = study;
  const list = (kind, heading, actions) => {
    const row = (focus, i) => [
      button(
        focus.organ && kind === "normal_uptake" ? focus.organ : places[kind][i],
        () => jumpTo(focus.peak_mm),
        "plain",
      ),
      rounded(focus.volume_ml),
      rounded(focus.suv_max),
      study.has_volumes && actions(focus),
    ];
    return table([heading, "ml", "SUV max", ""], findings[kind].map(row), kind);
  };
  const { lesions, candidates, normal_uptake: normal, limits } = findings;
  const [number, last] = Object.entries(corrections).at(-1) ?? [];
  const undo = () => call("DELETE", `${path}/${number}`).then(expectChange);
  const totals = stats([
    [summary.partial ? "ml of tumour, partial" : "ml of tumour", rounded(summary.tumour_volume_ml)],
    ["TLG, g", summary.glycolysis_g === null ? "unknown" : rounded(summary.glycolysis_g)],
  ]);
  if (last && isReviewer) totals.append(button(`Undo "${last.action}"`, undo, "small"));
  return [
    totals,
    notes.filter((note) => note.includes("has no effect")).map((note) => h("p.problem", {}, note)),
    lesions.length
      ? list("lesions", "Lesion", (one) => [act("Remove", "remove", one), " ", redraw(one)])
      : h("p.quiet", {}, `Lesions: ${findingsOf(study)}.`),
    candidates.length > 0 &&
      list("candidates", "Candidate", (one) => [
        act("Confirm", "confirm", one),
        " ",
        act("Dismiss", "remove", one),
      ]),
    normal.length > 0 &&
      h(
        "details",
        { open: $("#findings details")?.open }, // The list stays put while it is worked through.
        h("summary", {}, `Normal uptake (${normal.length})`),
        list("normal_uptake", "Organ", (one) => act("It is a lesion", "confirm", one)),
      ),
    isReviewer &&
      study.has_volumes &&
      (summary.assessment !== "reviewer" || candidates.length > 0) &&
      button(
        candidates.length ? "Dismiss the candidates, and mark as reviewed" : "Mark as reviewed",
        () => correct("finish"),
        "small",
      ),
    Object.values(limits).map((sentence) => h("p.quiet.limit", {}, sentence)),
  ];
}
