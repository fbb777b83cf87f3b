// A study's totals and references, its findings as a paragraph, and its corrections.

import { isReviewer } from "./api.js";
import { button, h, rounded, spaced, stats, table, toast } from "./dom.js";

const STEPS = {
  remove: "Rejected a focus",
  confirm: "Accepted a focus",
  add: "Added a lesion",
  threshold: "Redrew a lesion",
  site: "Renamed a site",
  primary: "Marked the primary",
  split: "Split a lesion",
  liver: "Moved the liver's sphere",
  blood_pool: "Moved the blood pool's sphere",
  finish: "Marked as reviewed",
  pair: "Mended a pairing",
  response: "Confirmed a response",
};

export function totals({ summary, findings }) {
  const peak = Math.max(0, ...findings.lesions.map((lesion) => lesion.suv_peak));
  return stats(
    [
      [summary.partial ? "ml, partial" : "ml", summary.tumour_volume_ml],
      ["TLG, g", summary.glycolysis_g],
      ["SULpeak", peak * findings.sul_per_suv],
      ["Dmax, cm", summary.dmax_mm / 10],
    ]
      .filter(([, value]) => value)
      .map(([name, value]) => [name, rounded(value)]),
  );
}

export function references(review, viewer) {
  const { study } = review.page.now;
  const { references: spheres, lacks, limits } = study.findings;
  const move = (action) => review.correct({ action, point_mm: viewer.view.now.point });
  const row = (name) => [
    spheres[name]
      ? button(spaced(name), () => viewer.jumpTo(spheres[name].centre_mm), "plain")
      : spaced(name),
    spheres[name]
      ? `${spheres[name].suv_mean.toFixed(2)} ± ${spheres[name].suv_sd.toFixed(2)}`
      : "–",
    isReviewer && button("Move here", () => move(name), "small", { title: "To the crosshair" }),
  ];
  const copy = () => navigator.clipboard.writeText(study.report).then(() => toast("Copied."));
  return [
    study.has_volumes &&
      table(["Reference", "SUV mean", ""], ["liver", "blood_pool"].map(row), "references"),
    Object.values({ ...lacks, ...limits }).map((sentence) => h("p.quiet.limit", {}, sentence)),
    h("div.row", {}, h("h2", {}, "Findings"), navigator.clipboard && button("Copy", copy, "small")),
    h("p.report", {}, study.report),
  ];
}

export function history(review, viewer) {
  const steps = review.page.now.study.history;
  const row = (step) => {
    const [{ action, point_mm: point }, ...more] = step.corrections;
    const text = more.length ? `${more.length + 1} corrections` : STEPS[action];
    const when = step.made_at && new Date(step.made_at).toLocaleString();
    return [
      point ? button(text, () => viewer.jumpTo(point), "plain") : text,
      h("span.quiet", { title: when }, step.author),
      button("Undo", ({ detail }) => detail < 2 && review.undo(step), "small"),
    ];
  };
  return (
    steps.length > 0 && table(["Correction", "By", ""], steps.toReversed().map(row), "history")
  );
}
