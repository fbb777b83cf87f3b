import { about } from "../about.js";
import { call, isReviewer, known, watchStudies } from "../api.js";
import { $, fill, guarded, problem } from "../dom.js";
import { findingsPanel } from "../findings.js";
import { history, references, totals } from "../measures.js";
import { Review } from "../review.js";
import { showSimilar } from "../similar.js";
import { Store } from "../store.js";
import { pictureOf, scansOf } from "../studies.js";
import { displayOf } from "../viewer/display.js";
import { Viewer } from "../viewer/viewer.js";

const page = new Store({ study: null, scans: [], unsent: [], focus: null });
const viewer = new Viewer($("#viewer"), displayOf($("#display")));
const review = new Review(page, reload, () => viewer.view.now.point);
const same = (...pair) => JSON.stringify(pair[0]) === JSON.stringify(pair[1]);
let [latest, measured, similar] = [null, null, null];

async function reload() {
  const loading = (latest = call("GET", `/studies/${known.study}`));
  const study = await loading.catch((error) => error);
  if (loading !== latest) return latest.catch(() => {});
  if (!(study instanceof Error)) {
    if (!same(study, page.now.study)) page.set({ study });
    const keep = (scans) => same(scans, page.now.scans) || page.set({ scans });
    scansOf(study.pseudonym).then(keep, () => {});
  } else if (study.status === 404 || !page.now.study) {
    page.set({ study: null });
    fill($("#about"), problem(study));
    $("#reading").hidden = $("#similar").hidden = true;
  }
}

function showFindings({ study }) {
  const lists = () => [
    totals(study),
    findingsPanel(review),
    references(review, viewer),
    history(review, viewer),
  ];
  fill($("#findings"), study?.findings && lists());
}

async function showImages(study) {
  if (!viewer.study && study.has_preview)
    Object.assign($("#preview"), { hidden: false, src: pictureOf(study) });
  if (!study.findings || !study.has_volumes || !isReviewer)
    return void ($("#images").hidden = true);
  await viewer.show(study);
  [$("#preview").hidden, $("#images").hidden] = [true, false];
}

async function showMeasured({ study }) {
  if (!study) return;
  [$("#reading").hidden, $("#similar").hidden] = [false, !study.searchable];
  const now = [study.findings, study.tracer, study.notes, study.searchable, study.pseudonym];
  if (same(now, measured)) return;
  measured = now;
  const searching = async () =>
    similar ? (await similar)() : (similar = showSimilar(() => ({ study: study.id })));
  await Promise.all([showImages(study), study.searchable && searching()]);
}

page.watch(
  ({ study, scans }) => study && fill($("#about"), () => about(study, scans)),
  ["study", "scans"],
);
page.watch(showFindings, ["study", "unsent", "focus"]);
page.watch(guarded(showMeasured), ["study"]);
page.watch(({ focus }) => focus && viewer.jumpTo(focus), ["focus"]);
$("#add").onclick = () => review.correct({ action: "add", point_mm: viewer.view.now.point });
watchStudies(reload);
