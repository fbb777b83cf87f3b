// What a reviewer can do for a study that needs attention.

import { call } from "./api.js";
import { $, button, h, onSubmit, table, toast } from "./dom.js";

const ENTRIES = [
  ["weight_kg", "Weight, kg", "number"],
  ["dose_mbq", "Dose, MBq", "number"],
  ["injection_day", "Injection day, if not the scan's", "date"],
  ["injection_time", "Injection time", "time"],
  ["height_cm", "Height, cm", "number"],
  ["tracer", "Tracer", "text"],
];

export const retry = (study) =>
  button("Retry", () => call("POST", `/studies/${study.id}/reprocess`), "small");

// One that is being filled in is kept, whatever becomes of the study meanwhile.
export function entriesForm(study) {
  if ($("form.edited")) return $("form.edited");
  const sexes = [
    ["as in the header", ""],
    ["female", "F"],
    ["male", "M"],
  ].map(([text, value]) => new Option(text, value, false, study.entries.sex === value));
  const [injection_time, injection_day] = study.entries.injection_time?.split("T").reverse() ?? [];
  const stored = { ...study.entries, injection_time, injection_day };
  const inputs = ENTRIES.map(([name, label, type]) =>
    h("label", {}, label, h("input", { name, type, step: "any", value: stored[name] })),
  );
  const chooser = (name, label, modality) => {
    const own = study.series.filter((series) => series.modality === modality);
    const options = own.map(
      (series) =>
        new Option(
          `${series.description || "unnamed"} (${series.images})`,
          series.series_uid,
          false,
          study.entries[name] === series.series_uid,
        ),
    );
    return (
      own.length > 1 &&
      h("label", {}, label, h("select", { name }, new Option("automatic", ""), options))
    );
  };
  const form = h(
    "form.options",
    { oninput: () => form.classList.add("edited") },
    inputs,
    h("label", {}, "Sex", h("select", { name: "sex" }, sexes)),
    chooser("pet_series", "PET series", "PT"),
    chooser("ct_series", "CT series", "CT"),
    h("button.primary", {}, "Analyse again"),
  );
  onSubmit(form, async ({ injection_day: day, ...values }) => {
    values.injection_time = [day, values.injection_time].filter(Boolean).join("T");
    const edited = Object.entries(values).filter(
      ([name, value]) => value !== String(study.entries[name] ?? ""),
    );
    await call(
      "PATCH",
      `/studies/${study.id}/entries`,
      Object.fromEntries(edited.map(([name, value]) => [name, value || null])),
    );
    form.classList.remove("edited");
    toast("The study is being analysed again.");
  });
  return form;
}

export const maskRemoval = (study) =>
  button("Remove the mask", () => call("DELETE", `/studies/${study.id}/masks`), "small");

const written = ({ patient_id: id, issuer }) => (issuer ? `${id} (issuer ${issuer})` : id);

// The ids that a study has had and, while it is held, the choice between them.
export function patientIds(study) {
  const choose = (patient) =>
    button(
      `It is ${written(patient)}`,
      () => call("PUT", `/studies/${study.id}/patient`, patient),
      "small",
    );
  const current = study.ids.filter((one) => one.images || one.patient_id === study.patient_id);
  const options = current.flatMap(({ patient_id, issuer }) =>
    issuer || patient_id !== study.patient_id || !study.issuers.length
      ? [{ patient_id, issuer }]
      : study.issuers.map((named) => ({ patient_id, issuer: named })),
  );
  const distinct = [...new Map(options.map((one) => [written(one), one])).values()];
  const row = (one) => [
    written(one),
    one.patient_name.replaceAll("^", " "),
    one.images,
    one.records.join(", "),
  ];
  return [
    study.ids.length > 1 &&
      table(["Patient id", "Name", "Images in use", "Records set aside"], study.ids.map(row)),
    study.is_held && h("div.row.heading", {}, distinct.map(choose)),
  ];
}
