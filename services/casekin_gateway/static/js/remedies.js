// What a reviewer can do for a study that needs attention.

import { call } from "./api.js";
import { button, h, onSubmit, toast } from "./dom.js";

const ENTRIES = [
  ["weight_kg", "Weight, kg", "number"],
  ["dose_mbq", "Dose, MBq", "number"],
  ["injection_time", "Injection time", "time"],
  ["height_cm", "Height, cm", "number"],
  ["tracer", "Tracer", "text"],
];

export const retry = (study) =>
  button("Retry", () => call("POST", `/studies/${study.id}/reprocess`), "small");

export function entriesForm(study) {
  const inputs = ENTRIES.map(([name, label, type]) =>
    h("label", {}, label, h("input", { name, type, step: "any", value: study.entries[name] })),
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
    {},
    inputs,
    chooser("pet_series", "PET series", "PT"),
    chooser("ct_series", "CT series", "CT"),
    h("button.primary", {}, "Analyse again"),
  );
  onSubmit(form, async (values) => {
    const edited = Object.entries(values).filter(
      ([name, value]) => value !== String(study.entries[name] ?? ""),
    );
    await call(
      "PATCH",
      `/studies/${study.id}/entries`,
      Object.fromEntries(edited.map(([name, value]) => [name, value || null])),
    );
    toast("The study is being analysed again.");
  });
  return form;
}
