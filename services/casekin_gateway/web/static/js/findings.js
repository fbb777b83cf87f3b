// A study's foci, with what a reviewer can do to each.

import { isReviewer } from "./api.js";
import { $, button, h, menu, rounded, table } from "./dom.js";
import { isAt } from "./review.js";
import { findingsOf } from "./studies.js";

const THRESHOLDS = [
  ...[20, 30, 40, 50, 60].map((share) => [`${share}% of its maximum`, { fraction: share / 100 }]),
  ...[2.5, 3, 4, 5, 10].map((suv) => [`SUV ${suv}`, { suv }]),
];
const FATES = { remove: "rejected", confirm: "accepted" };

function tools(review, lesion) {
  const choice = (name, options, choose) =>
    menu(
      { "aria-label": name, onchange: ({ target }) => choose(target.value) },
      new Option(name, ""),
      options,
    );
  const thresholds = THRESHOLDS.map(([text], i) => new Option(`at ${text}`, i));
  return h(
    "div.row.tools",
    {},
    choice("Redraw", thresholds, (i) => review.decide("threshold", lesion, THRESHOLDS[i][1])),
    choice("Site", $("#sites").content.cloneNode(true), (site) =>
      review.decide("site", lesion, { site }),
    ),
    button("Primary", () => review.decide("primary", lesion), "small"),
    button("Split", () => review.decide("split", lesion), "small"),
  );
}

export function findingsPanel(review) {
  const { study, focus: current } = review.page.now;
  const { summary, findings, places } = study;
  const { lesions, candidates, normal_uptake: normal } = findings;
  const canCorrect = isReviewer && study.has_volumes;
  const list = (kind, heading, actions) => {
    const row = (focus, i) => {
      const fate = review.fateOf(focus);
      const name = kind === "normal_uptake" ? focus.organ : places[kind][i];
      // A double click's second half would reach the row that slid into place.
      const act = ([text, action]) =>
        button(text, ({ detail }) => detail < 2 && review.decide(action, focus), "small");
      return [
        [
          button(
            focus.kind ? `${name} (${focus.kind})` : name,
            () => review.page.set({ focus: [...focus.peak_mm] }),
            "plain",
            { "aria-current": isAt(focus, current) && "true" },
          ),
        ],
        rounded(focus.volume_ml),
        rounded(focus.suv_max),
        focus.suv_peak ? rounded(focus.suv_peak) : "",
        fate
          ? h("i.quiet", {}, `${FATES[fate] ?? "changing"}…`)
          : canCorrect && Object.entries(actions).map(act),
      ];
    };
    const headings = [heading, "ml", "Max", kind === "lesions" && "Peak", ""];
    return table(headings, findings[kind].map(row), kind);
  };
  const chosen = lesions.find((lesion) => isAt(lesion, current));
  const undecided = candidates.filter((one) => !review.fateOf(one));
  const isFinishing = review.pending.some(({ action }) => action === "finish");
  return [
    findings.unheeded.map((note) => h("p.problem", {}, note)),
    candidates.length > 0 &&
      list("candidates", "Candidate", { Accept: "confirm", Reject: "remove" }),
    lesions.length
      ? list("lesions", "Lesion", { Remove: "remove" })
      : h("p.quiet", {}, `Lesions: ${findingsOf(study)}.`),
    canCorrect && chosen && !review.fateOf(chosen) && tools(review, chosen),
    normal.length > 0 &&
      h(
        "details.normal",
        { open: $("details.normal")?.open }, // The list stays put while it is worked through.
        h("summary", {}, `Normal uptake (${normal.length})`),
        list("normal_uptake", "Organ", { "It is a lesion": "confirm" }),
      ),
    canCorrect &&
      !isFinishing &&
      (summary.assessment !== "reviewer" || candidates.length > 0) &&
      h(
        "p",
        {},
        button(
          undecided.length ? "Reject the rest, and mark as reviewed" : "Mark as reviewed",
          ({ detail }) => detail < 2 && review.finish(),
          "small.primary",
        ),
      ),
  ];
}
