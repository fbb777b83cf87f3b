import { bind, go, state } from "../address.js";
import { call, isAdmin, isReviewer, resultOf, user } from "../api.js";
import {
  $,
  badge,
  bar,
  button,
  empty,
  h,
  onSubmit,
  percent,
  show,
  spaced,
  table,
  toast,
} from "../dom.js";
import { undoMarks } from "../marks.js";
import { frame, heatDots } from "../outline.js";

const FEATURES_SHOWN = 14;
const scope = () => (state().has("collection") ? { collection: state().get("collection") } : {});

async function change(method, path, body) {
  await call(method, path, { ...scope(), ...body });
  await draw();
}

// What the live version has learned, beside another version's or the default's.
async function learned({ name, live_version: live, versions }) {
  const asked = Number(state().get(`beside-${name}`));
  const other = versions.some((one) => one.number === asked && !one.is_withdrawn) ? asked : 0;
  const weights = (version) =>
    call("GET", `/profiles/weights?${new URLSearchParams({ ...scope(), profile: name, version })}`);
  const [ours, theirs] = await Promise.all([weights(live ?? 0), weights(other)]);
  const otherName = other ? `version ${other}` : "the default";
  if (ours.heat) {
    const figure = (label, values) => {
      const [drawing, size] = frame(ours.heat.mean, label);
      drawing.append(...heatDots(ours.heat.mean, values, 1.1 * size));
      return h("div", {}, drawing, h("p.quiet", {}, label));
    };
    return h(
      "div.cards.narrow",
      {},
      figure("Whole outlines: warm points count more", ours.heat.whole),
      figure("Parts", ours.heat.part),
      other > 0 && figure(otherName, theirs.heat.whole),
    );
  }
  const rows = ours.features
    .map((feature, i) => ({ ...feature, other: theirs.features[i].weight }))
    .sort((a, b) => b.weight - a.weight)
    .slice(0, FEATURES_SHOWN);
  const most = Math.max(...rows.flatMap((row) => [row.weight, row.other]));
  const cells = (row) => [
    spaced(row.feature).replace(".", ": "),
    row.group,
    row.weight.toFixed(2),
    [bar(row.weight / most), bar(row.other / most, "#8492a2")],
  ];
  return table(
    ["Feature", "Group", "Weight", `Above the thin bar of ${otherName}`],
    rows.map(cells),
    "bars",
  );
}

async function panel(profile) {
  const { name, live_version: live } = profile;
  const use = (version) =>
    version === (live ?? 0)
      ? badge("live", "searchable")
      : isReviewer &&
        button(
          "Make live",
          () => change("PUT", "/profiles/live", { profile: name, version }),
          "small",
        );
  const versions = profile.versions.map(
    ({ number, created_at: made, searches, scores, is_withdrawn: isWithdrawn }) => [
      number,
      made.slice(0, 10),
      searches,
      percent(scores.whole ?? scores.part),
      isWithdrawn
        ? badge("withdrawn")
        : [
            use(number),
            " ",
            number !== live && button("Compare", () => go({ [`beside-${name}`]: number }), "small"),
          ],
    ],
  );
  const { whole_default: whole, part_default: part } = profile.versions[0]?.scores ?? {};
  const baseline = whole ?? part;
  const withdraw = (reviewer) =>
    confirm(`Withdraw the judgements of ${reviewer}?`) &&
    change("POST", "/profiles/withdrawals", { profile: name, reviewer });
  const remove = () =>
    confirm(`Delete ${name}, with everybody's judgements in it?`) &&
    call("DELETE", `/profiles?${new URLSearchParams({ ...scope(), profile: name })}`).then(draw);
  const reviewers = Object.entries(profile.judgements).map(([reviewer, count]) => [
    reviewer,
    count,
    (isAdmin || reviewer === user) && button("Withdraw", () => withdraw(reviewer), "small"),
  ]);
  return h(
    "section.panel.halves",
    {},
    h(
      "div",
      {},
      h("div.row", {}, h("h2", {}, name), isAdmin && button("Delete", remove, "small.danger")),
      h("p.quiet", {}, profile.last_attempt ?? "It has not been taught yet."),
      table(
        ["Version", "Made", "Searches", "Held-out pairs right", ""],
        [...versions, ["default", "", "", baseline && percent(baseline), use(0)]],
      ),
      reviewers.length > 0 && table(["Reviewer", "Judgements", ""], reviewers),
    ),
    await learned(profile),
  );
}

async function ownMarks() {
  const marks = await call("GET", `/judgements?${new URLSearchParams(scope())}`);
  const row = (mark) => [
    new Date(mark.judged_at).toLocaleString(),
    mark.query,
    mark.item,
    mark.is_relevant ? "relevant" : "not relevant",
    mark.profile,
    button(
      "Undo",
      ({ detail }) => detail < 2 && undoMarks([mark], scope().collection).then(draw),
      "small",
    ),
  ];
  const headings = ["When", "Query", "Result", "", "Profile", ""];
  return (
    marks.length > 0 &&
    h(
      "section.panel",
      {},
      h("h2", {}, "Your marks"),
      table(headings, marks.toReversed().map(row), "own"),
    )
  );
}

function draw() {
  return show($("#profiles"), async () => {
    const profiles = await call("GET", `/profiles?${new URLSearchParams(scope())}`);
    return profiles.length
      ? Promise.all([...profiles.map(panel), isReviewer && ownMarks()])
      : empty("No profiles yet. Mark results as relevant or not, and one is learned from them.");
  });
}

onSubmit($("#create"), async ({ profile, label }) => {
  await change("POST", "/profiles", { profile });
  if (!label) return;
  toast("Learning…");
  const task = await call("POST", "/profiles/labels", { ...scope(), profile, labels: [label] });
  toast((await resultOf(task.id)).outcome);
  await draw();
});
$("[name=collection]").append(
  ...(await call("GET", "/collections")).map(({ name }) => new Option(name, name)),
);
bind($("#options"), draw);
