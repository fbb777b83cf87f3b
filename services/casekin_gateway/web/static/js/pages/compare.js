import { call, isReviewer, known, watchIdentities } from "../api.js";
import { $, bar, fill, guarded, h, rounded, show, svg, table } from "../dom.js";
import { marksOn } from "../marks.js";
import { likenessOf } from "../matches.js";
import { ranking } from "../similar.js";
import {
  badgesOf,
  detailsOf,
  findingsOf,
  nameOf,
  pictureOf,
  viewerLink,
  scansOf,
} from "../studies.js";
import { displayOf } from "../viewer/display.js";
import { Viewer } from "../viewer/viewer.js";

const display = displayOf($("#display"));
const viewers = [...document.querySelectorAll(".viewer")].map((box) => new Viewer(box, display));
const PAIRED = ["#f0a24b", "#6fd39a", "#c99bff", "#ff8fb8", "#e8e06a", "#5fd8d0"];
const PICTURE = "The PET from the front, and a fused slice";
const UNPAIRED = "#8492a2";

// From the front, with the patient's right on the left.
function graph({ organs }, lesions, colours) {
  const flat = ([x, , z]) => [x, -z];
  const dot = (point, r, fill) =>
    svg("circle", { cx: flat(point)[0], cy: flat(point)[1], r, fill });
  const corners = [
    ...organs.flatMap((organ) => [organ.low_mm, organ.high_mm]),
    ...lesions.map((one) => one.centroid_mm),
  ].map(flat);
  if (!corners.length) return null;
  const [[left, right], [top, bottom]] = [0, 1].map((axis) =>
    [Math.min, Math.max].map((of) => of(...corners.map((corner) => corner[axis]))),
  );
  const outline = ({ low_mm: [x0, , z0], high_mm: [x1, , z1], name }) => {
    const inset = name === "mediastinum" ? 0.3 * (x1 - x0) : 0.04 * (x1 - x0);
    return svg("rect.organ", {
      x: x0 + inset,
      y: -z1,
      width: x1 - x0 - 2 * inset,
      height: z1 - z0,
      rx: 52,
      ry: 70,
      "fill-opacity": 0.7,
    });
  };
  return svg(
    "svg.anatomy",
    {
      viewBox: `${left - 30} ${top - 25} ${right - left + 60} ${bottom - top + 50}`,
      role: "img",
      "aria-label": "The case graph on the anatomy",
    },
    organs.map(outline),
    lesions.map((lesion, i) =>
      dot(
        lesion.centroid_mm,
        Math.max(4, 6.2 * Math.cbrt(lesion.volume_ml)),
        colours[i] ?? UNPAIRED,
      ),
    ),
    [
      ["R", left - 18],
      ["L", right + 18],
    ].map(([side, x]) => svg("text", { x, y: (top + bottom) / 2 }, side)),
  );
}

function side(role, study) {
  return h(
    "section.panel",
    {},
    h(
      "div.row",
      {},
      h("span.quiet", {}, role),
      h("h2", {}, nameOf(study)),
      h("span.quiet", {}, detailsOf(study)),
      viewerLink(study),
    ),
    h("p", {}, findingsOf(study), " ", badgesOf(study)),
    !isViewable() && study.has_preview && h("img.preview", { src: pictureOf(study), alt: PICTURE }),
  );
}

let compared = [];
const isViewable = () => isReviewer && compared.every((study) => study.has_volumes);

async function showImages() {
  await Promise.all(viewers.map((viewer, i) => viewer.show(compared[i])));
  $("#images").hidden = false;
}

async function comparison() {
  fill($("#differences"));
  $("#images").hidden = true;
  const marks = await marksOn(known.study);
  const [query, other, result] = await Promise.all([
    ...[known.study, known.match].map((id) => call("GET", `/studies/${id}`)),
    call("POST", "/search", { ...ranking(), ...marks, study: known.study, among: [known.match] }),
  ]);
  compared = [query, other];
  const [match] = result.matches;
  if (query.pseudonym === other.pseudonym && query.id !== other.id) {
    const scans = await scansOf(query.pseudonym);
    const [earlier, later] = scans.filter(({ id }) => [query.id, other.id].includes(id));
    return location.replace(`/studies/${later.id}/since/${earlier.id}`);
  }
  if (!match) throw new Error("These two are not compared, as one is filtered out.");
  const [{ lesions: parts, anatomy, parts: features }, total] = [match.explanation, match.distance];
  const [ours, theirs] = [[], []];
  const described = (study, lesions, i) =>
    i === null
      ? "none"
      : `${study.places.lesions[i]}, ${rounded(lesions[i].volume_ml)} ml, SUV ${rounded(lesions[i].suv_max)}`;
  const cost = (value, colour) => [value.toFixed(2), bar(value / (total || 1), colour)];
  const rows = parts.map(({ query_lesion: i, match_lesion: j, cost: value }, number) => {
    ours[i] = theirs[j] = i === null || j === null ? UNPAIRED : PAIRED[number % PAIRED.length];
    return [
      described(query, result.query_lesions, i),
      described(other, match.lesions, j),
      ...cost(value, ours[i]),
    ];
  });
  const build = Object.values(anatomy).reduce((a, b) => a + b);
  rows.push(["build", "", ...cost(build, "#51637a")]);
  const differences = Object.entries(features)
    .sort(([, one], [, another]) => another - one)
    .map(([name, value]) => [name, ...cost(value, UNPAIRED)]);
  const graphs = [
    graph(query.findings, result.query_lesions, ours),
    graph(other.findings, match.lesions, theirs),
  ];
  fill(
    $("#differences"),
    h(
      "div.halves",
      {},
      h("section.panel", {}, table(["What differs", "Cost", ""], differences, "bars")),
      h(
        "section.panel",
        {},
        h("div.halves", {}, graphs),
        table(["Query", "Match", "Cost", ""], rows, "bars"),
      ),
    ),
  );
  if (isViewable()) guarded(showImages)();
  return [
    h(
      "div.row.heading",
      {},
      h("h1", {}, `Distance ${total.toFixed(2)}`),
      h("span.quiet", {}, likenessOf(match)),
      marks.relevant.length + marks.not_relevant.length > 0 &&
        h("span.quiet", {}, "from the query as your marks have changed it"),
      h("span.spacer", {}),
      h("a.button", { href: `/studies/${query.id}${location.hash}` }, "Back to the query"),
      h("a.button.primary", { href: `/studies/${other.id}` }, "Search from this match"),
    ),
    h("div.halves", {}, side("Query", query), side("Match", other)),
  ];
}

const draw = () => show($("#comparison"), () => comparison());
draw();
watchIdentities(() => compared, draw);
