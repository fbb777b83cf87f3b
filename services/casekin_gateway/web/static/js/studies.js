// How a study is named and summed up, wherever it appears.

import { call, viewerAddress } from "./api.js";
import { badge, h, spaced } from "./dom.js";

const MILD = ["partial", "uptake_time"]; // The study's page tells of these.
const OLDEST_SHOWN = 90; // To readers, who see no UID either.
const LIMITS = { no_ct: "PET alone" };

export const nameOf = (study) =>
  (study.synthetic ? null : study.patient_name?.replaceAll("^", " ")) ||
  study.patient_id ||
  study.pseudonym;
export const idsOf = (study) =>
  [study.patient_id, study.accession && `accession ${study.accession}`].filter(
    (id) => id && id !== nameOf(study),
  );
export const patientAddress = (study) => `/patients/${study.pseudonym.slice("CK-".length)}`;
export const scansOf = async (words) =>
  (await call("POST", "/studies/lookup", { words, sort: "date", limit: 1000 })).studies;
export const pictureOf = (study) =>
  `/api/v1/studies/${study.id}/preview.png?${Math.round(100 * (study.summary?.glycolysis_g ?? study.summary?.tumour_volume_ml ?? 0))}`;
export const statusOf = (study) => badge(spaced(study.status), study.status);
export const findingsOf = (study) =>
  study.summary?.text.replace(/; \w+ unreviewed candidates?$/, "");

export function detailsOf(study) {
  const isCapped = study.age_years === OLDEST_SHOWN && !study.study_uid;
  const age = study.age_years !== null && `${Math.floor(study.age_years)}${isCapped ? "+" : ""} y`;
  return [study.study_date ?? study.study_year, study.sex, age, study.tracer]
    .filter(Boolean)
    .join(" · ");
}

export function badgesOf(study, fields = Object.keys(study.records).slice(0, 3)) {
  const count = study.summary?.candidates;
  return [
    study.synthetic && badge("synthetic"),
    study.summary?.assessment === "reviewer" && badge("reviewed", "searchable"),
    study.summary?.quality
      .filter((name) => !MILD.includes(name))
      .map((name) => badge(LIMITS[name] ?? spaced(name), "candidates")),
    count ? badge(`${count} unreviewed`, "candidates") : null,
    fields.map((field) => badge(`${field}: ${study.records[field]}`)),
  ];
}

export function viewerLink(study) {
  const href = viewerAddress(study);
  return href && h("a.unbroken", { href, target: "_blank", rel: "noreferrer" }, "Open in viewer");
}
