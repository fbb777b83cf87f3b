import { bind, state } from "../address.js";
import { call, isReviewer, known, watchStudies } from "../api.js";
import { $, badge, button, fill, guarded, h, menu, rounded, show, spaced, table } from "../dom.js";
import { Store } from "../store.js";
import { detailsOf, nameOf, patientAddress } from "../studies.js";
import { displayOf } from "../viewer/display.js";
import { Viewer } from "../viewer/viewer.js";

const CATEGORIES = {
  complete: "complete response",
  partial: "partial response",
  stable: "stable disease",
  progressive: "progressive disease",
};
const page = new Store({ studies: [], shifts: [] });
const display = displayOf($("#display"));
const viewers = ["#earlier", "#later"].map((side) => new Viewer($(`${side} .viewer`), display));
const figure = (value) => (value === null ? "–" : rounded(value));
let [isLed, drawing] = [false, null];

// Moves crosshairs without the other's following.
function lead(...points) {
  isLed = true;
  points.forEach((point, i) => point && viewers[i].jumpTo(point));
  isLed = false;
}

function follow(point, sign) {
  const { shifts } = page.now;
  if (isLed || !shifts.length || !display.now.linked) return;
  const gap = ([z, shift]) => Math.abs(z + (sign < 0 ? shift[2] : 0) - point[2]);
  const [, shift] = shifts.reduce((best, one) => (gap(one) < gap(best) ? one : best));
  const moved = point.map((mm, axis) => mm + sign * shift[axis]);
  lead(...(sign > 0 ? [null, moved] : [moved]));
}

async function say(correction) {
  await call("POST", `/studies/${known.study}/corrections?${page.now.sight}`, {
    ...correction,
    earlier: known.earlier,
  });
  await draw();
}

function mending(row) {
  const [earlier, later] = page.now.studies;
  const { lesions } = earlier.findings;
  const options = lesions.map(
    ({ volume_ml: ml }, i) => new Option(`${earlier.places.lesions[i]}, ${rounded(ml)} ml`, i),
  );
  const onchange = ({ target }) =>
    say({
      action: "pair",
      point_mm: later.findings.lesions[row].peak_mm,
      earlier_point_mm: lesions[target.value]?.peak_mm,
    });
  const attributes = { "aria-label": `Later lesion ${row + 1} was`, onchange };
  return menu(attributes, new Option("It was…", ""), new Option("not there", "new"), options);
}

function lesionRow({ change, site, earlier, later, suv_change: ratio, remark }) {
  return [
    button(site, () => lead(earlier.point_mm, later.point_mm), "plain"),
    badge(spaced(change), change),
    ...["suv_max", "volume_ml"].map((name) => `${figure(earlier[name])} → ${figure(later[name])}`),
    ratio !== null && `${ratio > 0 ? "+" : ""}${Math.round(100 * ratio)}%`,
    h("span.quiet", {}, remark),
    isReviewer && later.lesions.map(mending),
  ];
}

function criteria(name, { inputs, category, withheld, score }, confirmed) {
  const confirm = () => say({ action: "response", response: category });
  return h(
    "section.panel.criteria",
    {},
    h(
      "div.row",
      {},
      h(
        "h2",
        {},
        category
          ? `${name}${score ? ` ${score}` : ""} implies ${CATEGORIES[category]}`
          : `${name} is withheld`,
      ),
      isReviewer &&
        category &&
        category !== confirmed &&
        button("Confirm", confirm, "small.primary"),
    ),
    withheld.map((reason) => h("p.quiet", {}, reason)),
    table(
      ["", "Earlier", "Later"],
      Object.entries(inputs).map(([input, pair]) => [input, ...pair.map(figure)]),
    ),
  );
}

async function comparison() {
  const path = `/studies/${known.study}/since/${known.earlier}?lymphoma=${state().has("lymphoma")}`;
  const { revision } = page.now.studies[1];
  const result = await call("GET", path);
  const { lesions, volumes_ml: volumes, threshold_suv: threshold, confirmed, lapsed } = result;
  const isFirst = !page.now.shifts.length;
  page.set({ shifts: result.shifts_mm, sight: `seen=${revision}&basis=${result.basis}` });
  if (isFirst && lesions.length) lead(lesions[0].earlier.point_mm, lesions[0].later.point_mm);
  const own = (response) => response && say({ action: "response", response });
  const options = Object.entries(CATEGORIES).map(([value, text]) => new Option(text, value));
  return [
    h(
      "div.row.heading",
      {},
      volumes &&
        h(
          "b",
          {},
          `${volumes.map(rounded).join(" → ")} ml${threshold ? ` above SUV ${threshold}` : ", as listed"}`,
        ),
      confirmed && badge(`confirmed: ${CATEGORIES[confirmed]}`, "searchable"),
      lapsed && badge(`${CATEGORIES[lapsed]} was confirmed of other findings`, "needs_attention"),
      isReviewer &&
        menu(
          { "aria-label": "Your own category", onchange: ({ target }) => own(target.value) },
          new Option("Give your own category", ""),
          options,
        ),
    ),
    result.caveats.map((caveat) => h("p.quiet", {}, caveat)),
    table(
      ["Lesion", "", "SUV max", "ml", "Change of SUV", "", ""],
      lesions.map(lesionRow),
      "changes",
    ),
    h(
      "div.halves.heading",
      {},
      result.percist && criteria("PERCIST", result.percist, confirmed),
      result.deauville && criteria("Deauville", result.deauville, confirmed),
    ),
  ];
}

// Nothing can be confirmed of a comparison that is being replaced.
async function draw() {
  const own = (drawing = show(Object.assign($("#change"), { inert: true }), comparison));
  await own.finally(() => own === drawing && ($("#change").inert = false));
}

async function showSide(study, i) {
  const side = $(i ? "#later" : "#earlier");
  fill(
    side.querySelector("h2"),
    h("a", { href: `/studies/${study.id}` }, `${i ? "Later" : "Earlier"}: ${detailsOf(study)}`),
  );
  side.querySelector(".viewer").hidden = !study.has_volumes;
  if (!isReviewer || !study.has_volumes) return;
  await viewers[i].show(study);
  $("#display").hidden = false;
}

let bound = null;
async function reload() {
  const load = (id) => call("GET", `/studies/${id}`);
  const studies = await Promise.all([known.earlier, known.study].map(load)).catch((error) => {
    if (error.status === 404) fill($("main"), h("p.empty.problem", {}, error.message));
    throw error;
  });
  if (JSON.stringify(studies) === JSON.stringify(page.now.studies)) return;
  page.set({ studies });
  fill($("h1"), h("a", { href: patientAddress(studies[1]) }, nameOf(studies[1])));
  await Promise.all([
    ...studies.map(showSide),
    bound ? draw() : (bound = bind($("#options"), draw)),
  ]);
}

viewers.forEach(({ view }, i) =>
  view.watch(
    ({ point }, changed) => changed.includes("middle") || follow(point, i ? -1 : 1),
    ["point"],
  ),
);
watchStudies(guarded(reload));
