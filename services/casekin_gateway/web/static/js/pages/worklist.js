import { bind, conditions, given, go, state } from "../address.js";
import { call, download, isReviewer, queryOf, upload, watchStudies } from "../api.js";
import { $, button, empty, guarded, h, onSubmit, show, table, toast } from "../dom.js";
import { outcomesPanel } from "../outcomes.js";
import { retry } from "../remedies.js";
import { badgesOf, detailsOf, findingsOf, nameOf, pictureOf, statusOf } from "../studies.js";

const PAGE_SIZE = 25;
const FILTERS = "status review site tracer date_from date_to volume_min volume_max".split(" ");
const filters = () => ({
  words: $("#words").value.trim() || null, // They can be a name, so they stay out of the address.
  ...given(FILTERS),
  ...(state().has("where") && { where: conditions() }),
});
const FILES_AT_ONCE = 100;

function row(study) {
  const href = `/studies/${study.id}`;
  const needsHelp = study.status === "needs_attention" && isReviewer;
  return [
    h(
      "a",
      { href, tabindex: "-1", "aria-hidden": "true" },
      study.has_preview
        ? h("img.thumb", { src: pictureOf(study), alt: "", loading: "lazy" })
        : h("span.thumb", {}),
    ),
    [
      h("a", { href }, nameOf(study)),
      h("div.quiet", {}, nameOf(study) === study.patient_id ? null : study.patient_id),
    ],
    h("span.unbroken", {}, detailsOf(study)),
    [
      h("div", {}, study.reason),
      h("div", {}, findingsOf(study)),
      badgesOf(study),
      needsHelp &&
        h(
          "div.row",
          {},
          h(
            "a.button.small",
            { href },
            study.is_held ? "Say whose it is" : "Enter values or choose series",
          ),
          !study.is_held && retry(study),
        ),
    ],
    statusOf(study),
  ];
}

function draw() {
  const asked = {
    ...filters(),
    ...given(["sort", "descending"]),
    ...(state().has("before") && {
      [state().has("sort") ? "offset" : "before"]: state().get("before"),
    }),
  };
  return show($("#studies"), async () => {
    const page = await call("POST", "/studies/lookup", { ...asked, limit: PAGE_SIZE });
    if (!page.studies.length)
      return Object.values(asked).some(Boolean)
        ? empty("No study matches.")
        : $("#first-study").content.cloneNode(true);
    const paging = h(
      "div.row.heading",
      {},
      state().has("before") && button("First", () => go({ before: null })),
      page.next && button("Next", () => go({ before: page.next })),
    );
    return [table(["", "Patient", "Scan", "Findings", "Status"], page.studies.map(row)), paging];
  });
}

async function drawCohort() {
  if (!$("#cohort").open) return;
  await show($("#outcomes"), async () => {
    const { studies, outcomes } = await call("POST", "/cohort", filters());
    const title = `${studies.toLocaleString()} searchable studies of ${outcomes.patients.toLocaleString()} patients`;
    return outcomesPanel(title, outcomes) || h("p", {}, title);
  });
}

async function filesUnder(entry) {
  if (entry.isFile) return [await new Promise((resolve, reject) => entry.file(resolve, reject))];
  const [reader, files] = [entry.createReader(), []];
  for (;;) {
    const entries = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!entries.length) return files;
    for (const child of entries) files.push(...(await filesUnder(child)));
  }
}

async function send(files) {
  const [progress, ids, changed] = [$("#progress"), new Set(), new Set()];
  const [refused, others] = [[], []];
  Object.assign(progress, { hidden: false, max: files.length, value: 0 });
  try {
    for (let start = 0; start < files.length; start += FILES_AT_ONCE) {
      const batch = files.slice(start, start + FILES_AT_ONCE);
      const result = await upload(
        "/uploads",
        batch,
        (share) => (progress.value = start + share * batch.length),
      );
      for (const id of result.studies) ids.add(id);
      for (const id of result.studies) if (!result.unchanged.includes(id)) changed.add(id);
      others.push(...result.passed_over);
      refused.push(...result.refused);
    }
    // All has been sent, so no study need wait for more.
    await call("POST", "/studies/arrived", { ids: [...ids] });
  } finally {
    progress.hidden = true;
    $("#files").value = $("#folder").value = ""; // Or choosing the same again would do nothing.
  }
  const sentences = [
    changed.size && `Uploaded ${changed.size === 1 ? "one study" : `${changed.size} studies`}.`,
    ids.size > changed.size && `Already here, and unchanged: ${ids.size - changed.size}.`,
    refused.length && `Files refused: ${refused.length}. ${refused[0]}`,
    others.length && `Not DICOM: ${others.length}, such as ${others[0]}.`,
  ];
  toast(sentences.filter(Boolean).join(" ") || "None of those files is DICOM.");
}

async function sendImport(event) {
  event.preventDefault();
  const { bundle } = event.target.elements;
  const options = queryOf(Object.fromEntries(new FormData(event.target)));
  toast("Importing…");
  const { studies } = await upload(`/imports?${options}`, [...bundle.files]);
  toast(studies.length === 1 ? "Imported one study." : `Imported ${studies.length} studies.`);
}

if (isReviewer) {
  $("#import").onsubmit = guarded(sendImport);
  for (const input of [$("#files"), $("#folder")])
    input.onchange = guarded(() => send([...input.files]));
  addEventListener("dragover", (event) => event.preventDefault());
  addEventListener(
    "drop",
    guarded(async (event) => {
      event.preventDefault();
      const entries = [...event.dataTransfer.items]
        .map((item) => item.webkitGetAsEntry())
        .filter(Boolean);
      await send((await Promise.all(entries.map(filesUnder))).flat());
    }),
  );
}
$("#cohort").ontoggle = drawCohort;
addEventListener("hashchange", drawCohort);
onSubmit($("#export"), ({ masks }) =>
  download("cohort.zip", "POST", "/cohort.zip", { ...filters(), masks: Boolean(masks) }),
);
let typing;
$("#words").oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(() => {
    if (state().has("before")) return go({ before: null });
    draw();
    drawCohort();
  }, 250);
};
bind($("#options"), draw, () => ({ before: null }));
addEventListener("pageshow", () => $("#words").value && draw()); // Back restores the words late.
watchStudies((isChange) => isChange && Promise.all([draw(), drawCohort()]));
