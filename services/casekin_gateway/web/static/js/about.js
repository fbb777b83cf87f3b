// Whose a study is, what became of it, and what can be done with it.

import { call, isAdmin, isReviewer, resultOf } from "./api.js";
import { $, button, h, table, toast } from "./dom.js";
import { addToList } from "./listing.js";
import { entriesForm, maskRemoval, patientIds, retry } from "./remedies.js";
import {
  badgesOf,
  detailsOf,
  findingsOf,
  idsOf,
  nameOf,
  patientAddress,
  statusOf,
  viewerLink,
} from "./studies.js";

function otherScans(study, scans) {
  const before = scans.slice(
    0,
    Math.max(
      0,
      scans.findIndex(({ id }) => id === study.id),
    ),
  );
  const earlier = before.findLast((one) => one.summary && one.tracer === study.tracer);
  return [
    scans.length > 1 &&
      h("a", { href: patientAddress(study) }, `${scans.length} scans of this patient`),
    earlier &&
      study.summary &&
      h(
        "a.button.small",
        { href: `/studies/${study.id}/since/${earlier.id}` },
        `Change since ${earlier.study_date ?? "the scan before"}`,
      ),
  ];
}

export function about(study, scans) {
  const path = `/studies/${study.id}`;
  const canExport = isReviewer && $("#about").dataset.canExport;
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
  const others = study.other_records.map((one) => [one.day ?? "no date", one.field, one.value]);
  const more = [
    isReviewer && patientIds(study),
    isReviewer && study.has_originals && !study.is_held && entriesForm(study),
    series.length > 0 && table(["Modality", "Series", "Images", "", "Reason"], series),
    study.notes.map((note) => h("p.quiet", {}, note)),
    Object.entries(study.records).map(([field, value]) =>
      h("p", {}, h("span.quiet", {}, `${field}: `), value),
    ),
    others.length > 0 && table(["Other rows in outcomes", "Field", "Value"], others),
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
      h("span.quiet", {}, [...idsOf(study), detailsOf(study)].join(" · ")),
      h("span", {}, statusOf(study), badgesOf(study, [])),
      viewerLink(study),
      otherScans(study, scans),
      isReviewer && addToList(study),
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
      { open: Boolean(study.reason) || $("#about details")?.open },
      h("summary.quiet", {}, "Series, entries and records"),
      more,
    ),
  ];
}
