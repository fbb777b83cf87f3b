import { call, isAdmin, isReviewer, known, resultOf, watchStudies } from "../api.js";
import { $, button, guarded, h, rounded, show, spaced, stats, table, toast } from "../dom.js";
import { entriesForm, retry } from "../remedies.js";
import { showSimilar } from "../similar.js";
import {
  badgesOf,
  detailsOf,
  findingsOf,
  nameOf,
  pictureOf,
  statusOf,
  viewerLink,
} from "../studies.js";
import { Viewer } from "../viewer.js";
import { loadVolumes } from "../volumes.js";

const path = `/studies/${known.study}`;
let [viewer, redrawSimilar, shownStudy] = [null, null, null];

async function correct(action, point, fraction) {
  await call("POST", `${path}/corrections`, { action, point_mm: point, fraction });
  toast("The graph is being updated.");
}

function about(study) {
  const erase = async () =>
    confirm("Erase this study for good?") && (await call("DELETE", path), location.assign("/"));
  const send = async () => {
    await resultOf((await call("POST", `${path}/export`)).id);
    toast("The regions have been sent.");
  };
  const series = study.series.map((one) => [
    one.modality,
    one.description,
    one.images,
    one.used ? "used" : "",
    one.reason,
  ]);
  const more = [
    isReviewer && study.has_originals && entriesForm(study),
    series.length > 0 && table(["Modality", "Series", "Images", "", "Reason"], series),
    study.notes.map((note) => h("p.quiet", {}, note)),
    Object.entries(study.records).map(([field, value]) =>
      h("p", {}, h("span.quiet", {}, `${field}: `), value),
    ),
    h(
      "div.row.heading",
      {},
      isReviewer && retry(study),
      isReviewer &&
        $("#about").dataset.canExport &&
        button("Send regions to the PACS", send, "small"),
      isAdmin && button("Erase", erase, "small.danger"),
    ),
  ];
  return [
    h(
      "div.row.heading",
      {},
      h("h1", {}, nameOf(study)),
      h("span.quiet", {}, detailsOf(study)),
      h("span", {}, statusOf(study), badgesOf(study)),
      viewerLink(study),
    ),
    study.reason ? h("p.problem", {}, study.reason) : h("p", {}, findingsOf(study)),
    h(
      "details",
      { open: Boolean(study.reason) },
      h("summary.quiet", {}, "Series, entries and records"),
      more,
    ),
  ];
}

function findings(study) {
  const {
    summary,
    findings: { lesions, candidates },
    corrections,
  } = study;
  const cells = (focus) => [
    button(spaced(focus.site), () => viewer?.jumpTo(focus.peak_mm), "plain"),
    rounded(focus.volume_ml),
    rounded(focus.suv_max),
  ];
  const act = (text, action, focus) =>
    isReviewer && button(text, () => correct(action, focus.peak_mm), "small");
  const threshold = (lesion) => {
    const options = [0.2, 0.3, 0.4, 0.5, 0.6].map(
      (share) => new Option(`${100 * share}% of the maximum`, share),
    );
    const onchange = ({ target }) => correct("threshold", lesion.peak_mm, target.value);
    return (
      isReviewer &&
      h(
        "select.small",
        { "aria-label": "Threshold", style: { width: "46px" }, onchange },
        new Option("%", ""),
        options,
      )
    );
  };
  const last = Object.keys(corrections).at(-1);
  return [
    stats([
      [
        summary.partial ? "ml of tumour, partial" : "ml of tumour",
        rounded(summary.tumour_volume_ml),
      ],
      ["g of glycolysis", rounded(summary.glycolysis_g)],
    ]),
    last &&
      isReviewer &&
      button(
        `Undo "${corrections[last].action}"`,
        () => call("DELETE", `${path}/corrections/${last}`),
        "small",
      ),
    lesions.length
      ? table(
          ["Lesion", "ml", "SUV max", ""],
          lesions.map((one) => [
            ...cells(one),
            [act("Remove", "remove", one), " ", threshold(one)],
          ]),
          "lesions",
        )
      : h("p.quiet", {}, "No lesions."),
    candidates.length > 0 &&
      h(
        "details",
        {},
        h("summary", {}, `${candidates.length} candidates, which may be normal uptake`),
        table(
          ["Candidate", "ml", "SUV max", ""],
          candidates.map((one) => [
            ...cells(one),
            [act("Confirm", "confirm", one), " ", act("Dismiss", "remove", one)],
          ]),
          "candidates",
        ),
      ),
  ];
}

async function showImages(study) {
  if (!viewer && study.has_preview)
    Object.assign($("#preview"), { hidden: false, src: pictureOf(study) });
  if (!study.findings || !isReviewer) return;
  const volumes = await loadVolumes(study.id, viewer?.volumes);
  if (viewer) viewer.update(volumes, study.findings);
  else viewer = new Viewer(volumes, study.findings);
  [$("#preview").hidden, $("#viewer").hidden] = [true, false];
}

async function refresh(polling) {
  const loading = call("GET", path, undefined, { polling });
  const study = await loading.catch(() => null);
  const before = shownStudy;
  if (study && JSON.stringify(study) === JSON.stringify(before)) return;
  shownStudy = study;
  await show($("#about"), async () => about(await loading));
  if (
    !study ||
    (before?.findings &&
      JSON.stringify([study.findings, study.corrections]) ===
        JSON.stringify([before.findings, before.corrections]))
  )
    return;
  show($("#findings"), async () => study.findings && findings(study));
  $("#similar").hidden = !study.searchable;
  const searching = async () =>
    redrawSimilar
      ? redrawSimilar()
      : (redrawSimilar = await showSimilar(() => ({ study: study.id })));
  await Promise.all([showImages(study), study.searchable && searching()]);
}

$("#add").onclick = guarded(() => correct("add", viewer.point));
watchStudies(guarded(refresh));
