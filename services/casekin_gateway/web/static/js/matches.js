// A search's matches, as cards or as a table.

import { conditions, go, state } from "./address.js";
import { badge, button, h, percent, spaced, table } from "./dom.js";
import { courseOf, followUpOf, nextScanOf } from "./outcomes.js";
import { badgesOf, detailsOf, findingsOf, nameOf, pictureOf, viewerLink } from "./studies.js";

export const likenessOf = ({ likeness, overlap, lesions }) => [
  badge(`${likeness} match`, likeness),
  lesions.length > 0 && `${percent(overlap)} in the same sites`,
];

const addressOf = (match, study) =>
  study ? `/studies/${study}/compare/${match.id}${location.hash}` : `/studies/${match.id}`;

// The fields that were filtered by, or any three until an admin has chosen the outcomes.
function fieldsOf(match, { fields }) {
  const plain = (text) => text.toLowerCase().replace(/[^\p{L}\d]/gu, "");
  const asked = conditions().map((text) => plain(text.split(/[=!<>~]/)[0]));
  const own = Object.keys(match.records).filter((name) => !fields.includes(name));
  const filtered = own.filter((name) => asked.includes(plain(name)));
  return fields.length ? filtered : [...new Set([...filtered, ...own])].slice(0, 3);
}

export function cards(matches, outcomes, study, marks) {
  const card = (match, place) =>
    marks.card(
      match.id,
      place,
      h(
        "a",
        {
          href: addressOf(match, study),
          "aria-label": `${study ? "Compare with" : "Open"} ${nameOf(match)}`,
        },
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
      h("div", {}, badgesOf(match, fieldsOf(match, outcomes))),
      courseOf(match.id, outcomes.courses[match.id]),
    );
  return h("div.cards", {}, matches.map(card));
}

// Numbers of one unit go by their size, a bound such as "<0.1" too. Words come after them.
function order(a, b) {
  if (typeof a === "number") return a - b;
  const [first, second] = [a, b].map((value) => {
    const plain = `${value}`.replace(/(?<=[1-9]\d*),(?=\d{3}\b)/g, "").replace(",", ".");
    const [, size = Infinity, unit = ""] = plain.match(/^[<>=≤≥ ]*(-?\d*\.?\d+)( \D+$)?/) ?? [];
    return { size, unit };
  });
  return (
    (first.unit && second.unit && first.unit.localeCompare(second.unit)) ||
    first.size - second.size ||
    `${a}`.localeCompare(`${b}`, "en", { numeric: true })
  );
}

// Where a column's dates do not show which is the month, only their years are known.
function yearFirst(values) {
  const date = /^(\d\d?)([./-])(\d\d?)\2(\d{4}|\d\d)\b/;
  const parts = values.map((value) => date.exec(value)).filter(Boolean);
  const isDayFirst = parts.some(([, first, mark]) => first > 12 || mark === ".");
  const isMonthFirst = parts.some(([, , , second]) => second > 12);
  const inOrder = (_, first, mark, second, digits) => {
    const century = digits <= new Date().getFullYear() % 100 ? 20 : 19;
    const rest = isDayFirst ? [second, first] : [first, second];
    return `on ${digits.padStart(4, century)} ${isDayFirst === isMonthFirst ? "" : rest}`;
  };
  return (value) => (parts.length ? value.replace(date, inOrder) : value);
}

export function sortable(matches, { fields, survival, courses }, study) {
  const course = (match) => courses[match.id] ?? { values: {}, follow_up: {} };
  // A heading, what it sorts by, and the cell where that differs.
  const columns = [
    ["Match", (match) => match.distance, likenessOf],
    ["Patient", nameOf, (match) => h("a", { href: addressOf(match, study) }, nameOf(match))],
    ["Findings", (match) => match.summary?.text],
    ...fields.map((field) => [spaced(field), (match) => course(match).values[field]]),
    ...survival.map(({ endpoint }) => [
      endpoint,
      (match) => course(match).follow_up[endpoint]?.days,
      (match) => followUpOf(course(match).follow_up[endpoint]),
    ]),
    [
      "Next scan",
      (match) => course(match).next_scan?.days_later,
      (match) => nextScanOf(match.id, course(match).next_scan),
    ],
  ];
  const [chosen, isReversed] = [state().get("sort"), state().has("reversed")];
  const [, key] = columns.find(([heading]) => heading === chosen) ?? columns[0];
  const known = matches.filter((match) => key(match) !== undefined);
  const plain = yearFirst(known.map(key));
  known.sort((a, b) => (isReversed ? -1 : 1) * order(plain(key(a)), plain(key(b))));
  const heading = ([text]) =>
    button(
      text,
      () => go({ sort: text, reversed: text === chosen && !isReversed && "yes" }),
      "plain",
    );
  const row = (match) => columns.map(([, value, cell = value]) => cell(match));
  return table(columns.map(heading), [...new Set([...known, ...matches])].map(row), "matches");
}
