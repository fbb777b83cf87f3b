import { bind, conditions, fresh, go, state } from "../address.js";
import { call, collectionPath, known, owns } from "../api.js";
import { $, button, empty, h, show, svg } from "../dom.js";
import { labelShares, Marks, offerProfiles } from "../marks.js";
import { captionOf, frame, heatDots, heightsOf, line, pointerAt } from "../outline.js";

const collection = (await call("GET", "/collections")).find(({ name }) => name === known.name);
const given = (name) => state().get(name) ?? undefined;
const query = () => ({
  outline: given("outline"),
  points: given("points") && JSON.parse(given("points")),
  part: given("part"),
});
const marks = new Marks(
  `${collectionPath()}/judgements`,
  () => ({
    ...query(),
    image: given("image"),
  }),
  draw,
  known.name,
);

// [3, 4, 5, 9] becomes "3-5,9".
function spans(indices) {
  const starts = indices.filter((i) => !indices.includes(i - 1));
  const ends = indices.filter((i) => !indices.includes(i + 1));
  return starts.map((start, i) => (start === ends[i] ? start : `${start}-${ends[i]}`)).join(",");
}

function brushable({ query: { points }, part, matches }) {
  const [drawing, size] = frame(points, "The query, with the results over it");
  const dots = points.map(([cx, cy], i) =>
    svg(`circle.dot.${part?.[i] ? "on" : ""}`, { cx, cy, r: size }),
  );
  drawing.append(
    ...matches.map((match) => line(match.points, collection.closed, "ghost")),
    line(points, collection.closed),
    ...dots,
  );
  drawing.classList.add("brushable");
  let brushed = null;
  drawing.onpointerdown = (event) => {
    brushed = new Set(event.shiftKey ? points.map((_, i) => i).filter((i) => part?.[i]) : []);
    drawing.setPointerCapture(event.pointerId);
  };
  drawing.onpointermove = (event) => {
    if (!brushed) return;
    const [x, y] = pointerAt(drawing, event);
    points.forEach(
      (point, i) => Math.hypot(point[0] - x, point[1] - y) < 5 * size && brushed.add(i),
    );
    dots.forEach((dot, i) => dot.classList.toggle("on", brushed.has(i)));
  };
  drawing.onpointerup = () => {
    if (brushed?.size > 2) go({ part: spans([...brushed].sort((a, b) => a - b)) });
    else dots.forEach((dot, i) => dot.classList.toggle("on", Boolean(part?.[i])));
    brushed = null;
  };
  return drawing;
}

function card(match, place, asked) {
  const [drawing, size] = frame(asked.points, match.id);
  const telling = heatDots(match.points, match.shares, size).filter(
    (_, i) => match.shares[i] > 2 / match.shares.length,
  );
  drawing.append(
    line(asked.points, collection.closed, "ghost"),
    line(match.points, collection.closed, "match"),
    ...telling,
  );
  const path =
    asked.id &&
    h(
      "a",
      {
        href: `${location.pathname.replace(/\/search$/, "")}${fresh({ start: asked.id, end: match.id })}`,
      },
      "Path",
    );
  const name = h("a", { href: fresh({ outline: match.id, part: given("part") }) }, match.id);
  return marks.card(
    match.id,
    place,
    drawing,
    h("div.row", {}, name, h("span.quiet.spacer", {}, match.distance.toFixed(3)), path),
    h("div.quiet", {}, captionOf(match)),
  );
}

async function remove(id) {
  if (!confirm(`Delete ${id} for good, with the judgements of it?`)) return;
  await call("DELETE", `${collectionPath()}/outlines?${new URLSearchParams({ id })}`);
  location.assign(location.pathname.replace(/\/search$/, ""));
}

async function draw() {
  await show($("#matches"), async () => {
    const address = location.hash;
    const body = {
      ...query(),
      ...(await marks.request()),
      k: 12,
      image: given("image"),
      where: conditions(),
      distance: given("distance"),
    };
    const result = await call("POST", `${collectionPath()}/search`, body);
    if (address !== location.hash) return null; // A later search is under way.
    $("#query-name").textContent =
      `/ ${result.query.id || "your outline"}${result.mirrored ? ", mirrored" : ""}`;
    $("#query").replaceChildren(brushable(result), h("p.quiet", {}, captionOf(result.query)));
    show($("#about"), async () => [
      await heightsOf(collection, result.query.points),
      result.query.id &&
        owns(collection) &&
        button("Delete this outline", () => remove(result.query.id), "small.danger"),
    ]);
    if (!result.matches.length) return empty("No outline of another subject passes the filter.");
    return [
      labelShares(result.labels),
      h(
        "div.cards.narrow",
        {},
        result.matches.map((match, place) => card(match, place, result.query)),
      ),
    ];
  });
  marks.refocus();
}

$("#parts").append(...Object.keys(collection?.parts ?? {}).map((name) => new Option(name)));
if (collection) await offerProfiles(known.name);
bind($("#options"), draw);
