// The cases like a study or a sketch.

import { bind, conditions, state } from "./address.js";
import { call, request, watchIdentities } from "./api.js";
import { $, badge, empty, guarded, h, percent, show } from "./dom.js";
import { labelShares, Marks, offerProfiles } from "./marks.js";
import { badgesOf, detailsOf, findingsOf, nameOf, pictureOf, viewerLink } from "./studies.js";

const FILTERS =
  "sex site age_min age_max lesions_min lesions_max suv_min suv_max date_from date_to first_scan tracer".split(
    " ",
  );
const GROUPS = ["location", "size", "uptake", "texture", "anatomy"];

const NONE_CLOSE = "None of these is a close match. They are only the nearest in this archive.";

export const likenessOf = ({ likeness, overlap, lesions }) => [
  badge(`${likeness} match`, likeness),
  lesions.length > 0 && `${percent(overlap)} in the same sites`,
];

// The sliders run in doublings, and their left end switches a group off.
export function ranking() {
  const given = (names, read) =>
    Object.fromEntries(
      names.filter((name) => state().has(name)).map((name) => [name, read(state().get(name))]),
    );
  return {
    k: state().get("k") ?? 12,
    method: state().get("method") ?? "pattern",
    profile: state().get("profile") ?? "default",
    weights: given(GROUPS, (value) => (value === "-3" ? 0 : 2 ** value)),
    filters: { ...given(FILTERS, String), where: conditions() },
  };
}

// `query` returns null while there is nothing to search by. Returns a function that redraws.
export async function showSimilar(query) {
  const marks = new Marks("/judgements", query);
  const asked = () => ({ ...query(), ...ranking(), ...marks.request() });

  function card(match, place) {
    const { study } = query();
    const href = study
      ? `/studies/${study}/compare/${match.id}${location.hash}`
      : `/studies/${match.id}`;
    return marks.card(
      match.id,
      place,
      h(
        "a",
        { href, "aria-label": `${study ? "Compare with" : "Open"} ${nameOf(match)}` },
        h("img", { src: match.has_preview && pictureOf(match), alt: "" }),
      ),
      h("div", {}, h("b", {}, findingsOf(match))),
      h(
        "div.quiet",
        {},
        h("a", { href: `/studies/${match.id}` }, nameOf(match)),
        ` · ${detailsOf(match)} `,
        viewerLink(match),
      ),
      h("div.quiet", { title: `Distance ${match.distance.toFixed(2)}` }, likenessOf(match)),
      h("div", {}, badgesOf(match)),
    );
  }

  let listed = [];
  async function draw() {
    await show($("#matches"), async () => {
      const body = asked();
      if (!query()) return empty("Place a lesion to see similar cases.");
      const result = await call("POST", "/search", body);
      const { matches, labels, tracer, weights } = result;
      listed = matches;
      if (!matches.length)
        return empty(`No other patient's study passes the filters with the tracer ${tracer}.`);
      const version = weights.version
        ? h("p.quiet", {}, `Ranked by ${weights.profile}, version ${weights.version}.`)
        : null;
      const caution = !result.has_close_match && h("p.problem", {}, NONE_CLOSE);
      return [caution, labelShares(labels), version, h("div.cards", {}, matches.map(card))];
    });
    marks.refocus();
  }

  $("#export").onclick = guarded(async () => {
    const href = URL.createObjectURL(await (await request("POST", "/search.csv", asked())).blob());
    h("a", { href, download: "similar-cases.csv" }).click();
  });
  watchIdentities(() => listed, draw);
  await offerProfiles();
  await bind($("#options"), draw);
  return draw;
}
