import { known, watchStudies } from "../api.js";
import { $, empty, h, rounded, show, svg, table } from "../dom.js";
import { badgesOf, detailsOf, findingsOf, nameOf, pictureOf, scansOf } from "../studies.js";

// An outline at a share of the maximum swells as a lesion fades, so volume alone would mislead.
const TRENDS = { glycolysis_g: "Burden (TLG, g)", suv_max: "SUV max" };
const [WIDTH, HEIGHT, MARGIN] = [520, 170, 40];
const dateOf = (scan) => scan.study_date ?? scan.study_year ?? "undated";
const isMeasured = ({ summary }) =>
  summary &&
  !["none", "begun"].includes(summary.assessment) &&
  (summary.lesions || !summary.candidates); // Only a review can say that those come to nothing.

// A shorter scan may miss the disease that another has shown.
const SITES_IN = { head: ["head", "brain"], legs: ["leg"] }; // Which a usual scan leaves out.
function covers({ seen, quality }, other) {
  if (!other.lesions) return true;
  const lacking = other.seen.filter((part) => !seen.includes(part));
  if (quality.includes("partial")) return other.seen.length > 0 && !lacking.length;
  const isIll = (part) => SITES_IN[part]?.some((site) => other.sites.includes(site));
  return !(seen.length && lacking.some(isIll));
}
const isShort = (scan, scans) =>
  scans.some((other) => other !== scan && !covers(scan.summary, other.summary));

// Without dates, as for a reader, the scans are evenly spaced.
function trend(scans, name) {
  const valued = scans.map((scan) => [scan, scan.summary.lesions ? scan.summary[name] : 0]);
  const measured = valued.filter(([, value]) => value !== null);
  const isDated = measured.every(([scan]) => scan.study_date);
  const times = measured.map(([scan], i) => (isDated ? Date.parse(scan.study_date) : i));
  const top = Math.max(1, ...measured.map(([, value]) => value));
  const points = measured.map(([, value], i) => [
    MARGIN + ((WIDTH - 2 * MARGIN) * (times[i] - times[0])) / (times.at(-1) - times[0] || 1),
    HEIGHT - 26 - ((HEIGHT - 50) * value) / top,
  ]);
  const title = `${TRENDS[name]}, ${scans[0].tracer}`;
  const short = measured.map(([scan]) => isShort(scan, scans));
  const dot = ([x, y], i) => [
    svg(short[i] ? "circle.dot" : "circle.dot.on", { cx: x, cy: y, r: 4 }),
    svg("text", { x, y: y - 10 }, `${rounded(measured[i][1])}${short[i] ? "*" : ""}`),
    svg("text", { x, y: HEIGHT - 4 }, dateOf(measured[i][0])),
  ];
  return (
    points.length > 1 &&
    h(
      "section.panel",
      {},
      h("h2", {}, title),
      svg(
        "svg.trend",
        { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": title },
        svg("path.organ", { d: `M0,${HEIGHT - 26}H${WIDTH}` }),
        svg("polyline.outline", { points: points.filter((_, i) => !short[i]).join(" ") }),
        points.map(dot),
      ),
      short.includes(true) &&
        h("p.quiet", {}, "* A shorter scan, which may miss disease that another shows."),
    )
  );
}

function row(scan, i, scans) {
  const earlier = scans.slice(0, i).filter((one) => one.summary && one.tracer === scan.tracer);
  const since = (text, { id }) =>
    h("a.button.small", { href: `/studies/${scan.id}/since/${id}` }, text);
  return [
    scan.has_preview && h("img.thumb", { src: pictureOf(scan), alt: "" }),
    h("a", { href: `/studies/${scan.id}` }, detailsOf(scan) || "Open"),
    [h("div", {}, scan.reason), h("div", {}, findingsOf(scan)), badgesOf(scan)],
    scan.summary &&
      h(
        "div.row",
        {},
        earlier.length > 0 && since("Since the scan before", earlier.at(-1)),
        earlier.length > 1 && since("Since the first", earlier[0]),
      ),
  ];
}

async function timeline() {
  const scans = await scansOf(`CK-${known.patient}`);
  if (!scans.length) return empty("There is no such patient.");
  const byTracer = Object.values(Object.groupBy(scans.filter(isMeasured), (scan) => scan.tracer));
  return [
    h(
      "div.row.heading",
      {},
      h("h1", {}, nameOf(scans.at(-1))),
      h("span.quiet", {}, scans[0].pseudonym),
    ),
    h(
      "div.halves",
      {},
      byTracer.map((own) => Object.keys(TRENDS).map((name) => trend(own, name))),
    ),
    table(["", "Scan", "Findings", "Change"], scans.map(row)),
  ];
}

watchStudies(() => show($("#patient"), timeline));
