import { bind, conditions, fresh, given, go, state } from "../address.js";
import { call, collectionPath, known, owns, resultOf, upload } from "../api.js";
import { $, button, empty, guarded, h, menu, onSubmit, show, toast } from "../dom.js";
import { captionOf, frame, line } from "../outline.js";

const PAGE_SIZE = 30;
const COLOURS = [
  "#5d7896",
  "#6fd39a",
  "#f0a24b",
  "#ff7d8a",
  "#c99bff",
  "#e8e06a",
  "#5fd8d0",
  "#d7dee6",
];
const searchAddress = (outline) => `${location.pathname}/search${fresh({ outline })}`;
const collection = (await call("GET", "/collections")).find(({ name }) => name === known.name);

async function remove() {
  if (
    !confirm(
      `Delete ${known.name} for good, with its ${collection.size} outlines and its profiles?`,
    )
  )
    return;
  await call("DELETE", collectionPath());
  location.assign("/shapes");
}

function showParts({ parts }) {
  $("#part output").value = Object.entries(parts)
    .map((part) => part.join(" "))
    .join("; ");
}

function about() {
  const share = async (values) => {
    await call("PATCH", collectionPath(), values);
    toast("Saved.");
  };
  const audiences = ["owner", "reviewers", "everyone"].map(
    (name) => new Option(name, name, false, name === collection.audience),
  );
  const sharing =
    owns(collection) &&
    h(
      "span.inline",
      {},
      h(
        "label",
        {},
        "Seen by",
        menu({ onchange: ({ target }) => share({ audience: target.value }) }, audiences),
      ),
      h(
        "label",
        {},
        "and",
        h("input", {
          value: collection.shared_with.join(" "),
          placeholder: "users' names",
          onchange: ({ target }) => share({ shared_with: target.value.match(/[^\s,]+/g) ?? [] }),
        }),
      ),
    );
  return h(
    "div.row.heading",
    {},
    h("h1", {}, known.name),
    h("span.quiet", {}, `${collection.size.toLocaleString()} outlines`),
    h("span.spacer", {}),
    sharing,
    ["csv", "tps"].map((format) =>
      h(
        "a.button",
        { href: `/api/v1${collectionPath()}/export?format=${format}` },
        `Export ${format.toUpperCase()}`,
      ),
    ),
    h("a.button", { href: `${location.pathname}/fit` }, "From an image"),
    owns(collection) && button("Delete", remove, "danger"),
  );
}

function tile(outline) {
  const [drawing] = frame(outline.points, outline.id);
  drawing.append(line(outline.points, collection.closed));
  return h(
    "a.card",
    { href: searchAddress(outline.id) },
    drawing,
    h("div.figures", {}, outline.id),
    h("div.quiet", {}, captionOf(outline)),
  );
}

function drawGallery() {
  return show($("#gallery"), async () => {
    const [start, end, mode] = ["start", "end", "mode"].map((name) => state().get(name));
    const offset = Number(state().get("offset"));
    const asked =
      start && end
        ? { start, end, count: 12 }
        : mode
          ? { mode, count: 12 }
          : { offset, count: PAGE_SIZE };
    const { total, outlines } = await call("POST", `${collectionPath()}/browse`, {
      ...asked,
      ...given(["id"]),
      where: conditions(),
    });
    const paging = h(
      "div.row.heading",
      {},
      offset > 0 && button("Previous", () => go({ offset: offset - PAGE_SIZE || null })),
      offset + PAGE_SIZE < total && button("Next", () => go({ offset: offset + PAGE_SIZE })),
    );
    return total
      ? [h("div.cards.tiny", {}, outlines.map(tile)), paging]
      : empty("No outline passes the filter.");
  });
}

async function drawMap() {
  const { ids, labels, places } = await call("GET", `${collectionPath()}/map`);
  const [canvas, kinds] = [$("#map"), [...new Set(labels)].sort()];
  // The last colour is shared, if there are too few.
  if (kinds.length > COLOURS.length) kinds.splice(COLOURS.length - 1, Infinity, "others");
  const [pen, middle] = [canvas.getContext("2d"), canvas.width / 2];
  const scale = (0.95 * middle) / (Math.max(...places.flat().map(Math.abs)) || 1);
  const pixels = places.map((place) => place.map((value) => middle + scale * value));
  pixels.forEach(([x, y], i) => {
    pen.fillStyle = COLOURS.at(kinds.indexOf(labels[i]));
    pen.beginPath();
    pen.arc(x, y, places.length > 1500 ? 2.5 : 5, 0, 7);
    pen.fill();
  });
  const nearest = ({ offsetX, offsetY }) => {
    const zoom = canvas.width / canvas.clientWidth;
    const gaps = pixels.map(([x, y]) => Math.hypot(x - offsetX * zoom, y - offsetY * zoom));
    return ids[gaps.indexOf(Math.min(...gaps))];
  };
  canvas.onpointermove = (event) => (canvas.title = nearest(event));
  canvas.onclick = (event) => location.assign(searchAddress(nearest(event)));
  const entries = kinds.map(
    (kind, i) => kind && h("span", {}, h("span", { style: { color: COLOURS[i] } }, "● "), kind),
  );
  $("#legend").append(...entries.filter(Boolean));
}

if (collection) {
  $("#about").append(about());
  $("#upkeep").hidden = !owns(collection);
  showParts(collection);
  $("[name=fields]").value = collection.shared_fields.join(", ");
  guarded(drawMap)();
}
onSubmit($("#part"), async ({ name, points }) =>
  showParts(await call("PATCH", collectionPath(), { parts: { [name]: points } })),
);
onSubmit($("#fields"), async ({ fields = "" }) => {
  const shared_fields = fields.split(",").filter((name) => name.trim());
  await call("PATCH", collectionPath(), { shared_fields });
  toast("Saved.");
});
onSubmit($("#teach"), () =>
  show($("#teach output"), async () => {
    const { task, passed_over: others } = await upload(
      `${collectionPath()}/teach`,
      $("[name=images]").files,
    );
    const { outcome } = await resultOf(task);
    return [
      outcome,
      others.length > 0 && ` Named after no outline: ${others.length}, such as ${others[0]}.`,
    ];
  }),
);
bind($("#options"), drawGallery, () => ({ offset: null }));
