// What happened to some patients: shares, survival curves, and one patient's course.

import { badge, h, spaced, svg } from "./dom.js";
import { shareLine } from "./marks.js";

const [DAYS_A_YEAR, DAYS_A_MONTH] = [365.25, 30.44];
const PLOT = { left: 70, right: 500, top: 8, bottom: 158 };
const months = (days) => `${Math.round(days / DAYS_A_MONTH)} months`;

export const followUpOf = (one) =>
  one && `${one.had_event ? "event" : "no event"} at ${months(one.days)}`;

export function nextScanOf(study, next) {
  return (
    next && [
      h("a", { href: `/studies/${next.id}/since/${study}` }, `${months(next.days_later)} later`),
      `: ${next.findings} `,
      next.response && badge(`confirmed: ${next.response}`, "searchable"),
    ]
  );
}

export function courseOf(study, course) {
  if (!course) return null;
  const lines = [
    ...Object.entries(course.values).map(([field, value]) => [spaced(field), value]),
    ...Object.entries(course.follow_up).map(([name, one]) => [name, followUpOf(one)]),
  ];
  return h(
    "div.course",
    {},
    lines.map(([name, value]) => h("div", {}, h("span.quiet", {}, `${name} `), value)),
    nextScanOf(study, course.next_scan),
  );
}

function plot({ endpoint, these, archive }) {
  const years = Math.max(1, Math.ceil(these.steps.at(-1).days / DAYS_A_YEAR));
  const end = years * DAYS_A_YEAR;
  const x = (days) => PLOT.left + ((PLOT.right - PLOT.left) * days) / end;
  const y = (share) => PLOT.bottom - (PLOT.bottom - PLOT.top) * share;
  const inView = (steps) => {
    const seen = steps.filter((step) => step.days <= end);
    return seen.length < steps.length ? [...seen, { ...seen.at(-1), days: end }] : seen;
  };
  const stairs = ({ steps }, key) =>
    inView(steps).flatMap((step, i) =>
      [steps[i - 1] ?? step, step].map((one) => [x(step.days), y(one[key] ?? one.estimate)]),
    );
  const every = Math.ceil(years / 10);
  const ticks = [...Array(years + 1).keys()].filter((year) => year % every === 0);
  const row = (name, line, text) => [
    svg("text", { x: 26, y: PLOT.bottom + 16 * line }, name),
    ticks.map((year) =>
      svg("text", { x: x(year * DAYS_A_YEAR), y: PLOT.bottom + 16 * line }, text(year)),
    ),
  ];
  return svg(
    "svg.survival",
    { viewBox: "0 0 520 212", role: "img", "aria-label": `${endpoint}, by Kaplan-Meier` },
    [0, 0.5, 1].map((share) => [
      svg("path.organ", { d: `M${PLOT.left},${y(share)}H${PLOT.right}` }),
      svg("text", { x: PLOT.left - 22, y: y(share) + 4 }, `${100 * share}%`),
    ]),
    svg("polygon.interval", {
      points: [...stairs(these, "high"), ...stairs(these, "low").reverse()].join(" "),
    }),
    svg("polyline.outline.archive", { points: stairs(archive, "estimate").join(" ") }),
    svg("polyline.outline.these", { points: stairs(these, "estimate").join(" ") }),
    row("Years", 1, (year) => year),
    row("At risk", 2, (year) => these.at_risk[year] ?? 0),
    archive.steps.length > 0 && row("Archive", 3, (year) => archive.at_risk[year] ?? 0),
  );
}

function survival(one) {
  const { followed, events, unknown, undated, steps } = one.these;
  const dashes = one.archive.steps.length ? ", and the dashed line the archive" : "";
  const legend = steps.length
    ? `The band is the 95% interval${dashes}.`
    : (one.withheld ?? "That is too few for a curve, which takes ten.");
  const lost = undated ? `, of whom ${undated} had the event on no clear date` : "";
  return h(
    "div",
    {},
    h("h2", {}, `${one.endpoint} from the scan`),
    steps.length > 0 && plot(one),
    h(
      "p.quiet",
      {},
      `${followed} followed, ${events} with the event, ${unknown} unknown${lost}. ${legend}`,
    ),
  );
}

export function outcomesPanel(title, { shares, survival: curves, archive_patients: all }) {
  const line = ({ field, known, unknown, shares: own }) =>
    shareLine(
      spaced(field),
      own.map((one) => ({ ...one, rate: one.archive_rate })),
      known,
      unknown,
    );
  const caution = `It describes these patients, beside ${all.toLocaleString()} in the archive. It is no prediction.`;
  return (
    shares.length + curves.length > 0 &&
    h(
      "section.panel.outcomes",
      {},
      h("div", {}, h("h2", {}, title), shares.map(line), h("p.quiet", {}, caution)),
      curves.map(survival),
    )
  );
}
