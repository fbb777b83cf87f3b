import { call, isAdmin, isReviewer, known, resultOf, watchStudies } from "../api.js";
import { $, button, guarded, h, show, table, toast } from "../dom.js";
import { correct, findingsPanel } from "../findings.js";
import { entriesForm, maskRemoval, patientIds, retry } from "../remedies.js";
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
const canExport = isReviewer && $("#about").dataset.canExport;
let [viewer, redrawSimilar, shownStudy] = [null, null, null];

function about(study) {
  const erase = async () => {
    if (!confirm(`Erase for good? ${(await call("GET", `${path}/erasure`)).text}`)) return;
    await call("DELETE", path);
    location.assign("/");
  };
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
    isReviewer && patientIds(study),
    isReviewer && study.has_originals && !study.is_held && entriesForm(study),
    series.length > 0 && table(["Modality", "Series", "Images", "", "Reason"], series),
    study.notes.map((note) => h("p.quiet", {}, note)),
    Object.entries(study.records).map(([field, value]) =>
      h("p", {}, h("span.quiet", {}, `${field}: `), value),
    ),
    h(
      "div.row.heading",
      {},
      isReviewer && retry(study),
      isReviewer && study.has_label_map && maskRemoval(study),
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
      h("span.spacer", {}),
      canExport &&
        study.searchable &&
        !study.is_imported &&
        button("Send regions to the PACS", send),
    ),
    study.reason && h("p.problem", {}, study.reason),
    study.summary &&
      h(
        "p",
        {},
        study.reason && study.searchable && "From its last good analysis: ",
        findingsOf(study),
      ),
    h(
      "details",
      { open: Boolean(study.reason) },
      h("summary.quiet", {}, "Series, entries and records"),
      more,
    ),
  ];
}

const jumpTo = (point) => viewer?.jumpTo(point);

async function showImages(study) {
  if (!viewer && study.has_preview)
    Object.assign($("#preview"), { hidden: false, src: pictureOf(study) });
  if (!study.findings || !study.has_volumes || !isReviewer) return;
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
  const regions = ({ findings, corrections, tracer, notes, searchable }) =>
    JSON.stringify([findings, corrections, tracer, notes, searchable]);
  [$("#reading").hidden, $("#similar").hidden] = [!study, !study?.searchable];
  if (!study || (before?.findings && regions(study) === regions(before))) return;
  show($("#findings"), async () => study.findings && findingsPanel(study, jumpTo));
  const searching = async () =>
    redrawSimilar
      ? redrawSimilar()
      : (redrawSimilar = await showSimilar(() => ({ study: study.id })));
  await Promise.all([showImages(study), study.searchable && searching()]);
}

$("#add").onclick = guarded(() => correct("add", viewer.point));
watchStudies(guarded(refresh));
