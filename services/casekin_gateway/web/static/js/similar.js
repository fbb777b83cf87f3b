// The cases like a study or a sketch, and what happened to them.

import { bind, conditions, given, state } from "./address.js";
import { call, download, watchIdentities } from "./api.js";
import { $, empty, guarded, h, show } from "./dom.js";
import { startList } from "./listing.js";
import { labelShares, Marks, offerProfiles } from "./marks.js";
import { cards, sortable } from "./matches.js";
import { outcomesPanel } from "./outcomes.js";

const FILTERS =
  "sex site age_min age_max lesions_min lesions_max suv_min suv_max date_from date_to scan tracer".split(
    " ",
  );
const GROUPS = ["location", "size", "uptake", "texture", "anatomy"];
const SCANS = { first: "first scan", follow_up: "follow-up scan", any: "study" };
const NONE_CLOSE = "None of these is a close match. They are only the nearest in this archive.";

// The sliders run in doublings, and their left end switches a group off.
export const ranking = () => ({
  k: state().get("k") ?? 12,
  method: state().get("method") ?? "pattern",
  profile: state().get("profile") ?? "default",
  weights: given(GROUPS, (value) => (value === "-3" ? 0 : 2 ** value)),
  filters: { ...given(FILTERS), where: conditions() },
});

function answer(result, outcomes, study, marks) {
  const { matches, labels, tracer, scan, weights } = result;
  if (!matches.length)
    return empty(`No other patient's ${SCANS[scan]} passes the filters with the tracer ${tracer}.`);
  return [
    !result.has_close_match && h("p.problem", {}, NONE_CLOSE),
    outcomesPanel(`The nearest ${outcomes.patients} patients, by their ${SCANS[scan]}`, outcomes) ||
      labelShares(labels),
    weights.version > 0 &&
      h("p.quiet", {}, `Ranked by ${weights.profile}, version ${weights.version}.`),
    (state().get("view") === "table" ? sortable : cards)(matches, outcomes, study, marks),
  ];
}

// `query` returns null while there is nothing to search by. Returns a function that redraws.
export async function showSimilar(query) {
  const marks = new Marks("/judgements", query, draw);
  const asked = async () => ({ ...query(), ...ranking(), ...(await marks.request()) });
  let listed = [];

  async function draw() {
    for (const name of GROUPS)
      $(`[data-factor=${name}]`).textContent =
        `×${Number((ranking().weights[name] ?? 1).toFixed(2))}`;
    await show($("#matches"), async (isLatest) => {
      listed = [];
      if (!query()) return empty("Place a lesion to see similar cases.");
      const body = await asked();
      const [result, outcomes] = await Promise.all([
        call("POST", "/search", body),
        call("POST", "/search/outcomes", { ...body, ...given(["patients"]) }),
      ]);
      if (isLatest()) listed = result.matches;
      return answer(result, outcomes, body.study, marks);
    });
    marks.refocus();
  }

  const keep = () => {
    const name = query()?.study ? `Like study ${query().study}` : "Like a sketch";
    return (
      listed.length &&
      startList(
        name,
        listed.slice(0, 5).map(({ id }) => id),
      )
    );
  };
  $("#keep")?.addEventListener("click", guarded(keep));
  $("#export").onclick = guarded(async () =>
    download("similar-cases.csv", "POST", "/search.csv", await asked()),
  );
  watchIdentities(() => listed, draw);
  await offerProfiles();
  await bind($("#options"), draw);
  return draw;
}
