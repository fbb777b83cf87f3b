import { changed, fresh, go, state } from "../address.js";
import { call, collectionPath, known, owns, request, resultOf, upload } from "../api.js";
import { $, fill, guarded, h, onSubmit, show, toast } from "../dom.js";
import { Editor } from "../editor.js";
import { heightsOf } from "../outline.js";

const collection = (await call("GET", "/collections")).find(({ name }) => name === known.name);
const [invitation, form] = [$("#film p"), $("#fit")];
const QUESTIONS = {
  mirrored: "The image does not tell which way it faces. Choose that, and fit again.",
  inside: "Check that it found the right edge. If not, say whether the object is bright or dark.",
};
const FACINGS = { true: "the other way", false: "as the collection does" };
let [editor, aspect, opened] = [null, 1, null];

// The work is kept in the address, so that it outlives a reload and Back.
function keep(values) {
  const points = editor.points.map((point) => point.map((value) => Number(value.toFixed(2))));
  history.replaceState(null, "", changed({ points: JSON.stringify(points), ...values }));
  showFit();
}

function showFit() {
  const { image, points, inside, mirrored } = Object.fromEntries(state());
  const doubts = state().getAll("doubt");
  const facing = doubts.includes("mirrored") ? "" : ` It faces ${FACINGS[mirrored === "true"]}.`;
  fill(
    $("#found"),
    points && [
      h("p", {}, inside ? `Fitted as a ${inside} object.` : "Fitted as it was taught.", facing),
      doubts.map((doubt) => h("p.problem", {}, QUESTIONS[doubt])),
    ],
  );
  $("#keep").hidden = !points || doubts.includes("mirrored");
  show(
    $("#heights"),
    async () => !$("#keep").hidden && heightsOf(collection, JSON.parse(points), image),
  );
}

function open() {
  const { image, points, box } = Object.fromEntries(state());
  if (image !== opened) for (const one of [form, $("#save")]) one.reset(); // Perhaps another patient's.
  [editor, form.hidden, form.box.value] = [null, !image, box ?? ""];
  opened = image;
  showFit();
  show($("#film"), async () => {
    if (!image) return invitation;
    const response = await request("GET", `/images/${encodeURIComponent(image)}`);
    const png = await response.blob();
    const { width, height } = await createImageBitmap(png);
    if (image !== state().get("image")) return null;
    aspect = Number(response.headers.get("X-Pixel-Aspect"));
    const onBox = (corners) =>
      (form.box.value = corners.map((at, i) => Math.round(i % 2 ? at / aspect : at)).join(", "));
    const picture = { href: URL.createObjectURL(png), width, height: height * aspect };
    editor = new Editor(picture, collection.closed, { onBox, onEdit: () => keep() });
    editor.show(JSON.parse(points ?? "[]"));
    return editor.drawing;
  });
}

async function fit({ box, inside, mirrored }) {
  const corners = box
    .split(/[\s,;]+/)
    .filter(Boolean)
    .map(Number);
  if (corners.length !== 4 || corners.some(Number.isNaN))
    throw new Error("Drag a box around the object.");
  const asked = {
    image: state().get("image"),
    box: corners,
    inside: inside || null,
    mirrored: mirrored || null,
  };
  toast("Fitting…");
  const found = await resultOf((await call("POST", `${collectionPath()}/fit`, asked)).id);
  toast("");
  if (asked.image !== state().get("image")) return;
  editor.show(found.outline);
  keep({ box, inside: found.inside, mirrored: String(found.mirrored), doubt: found.doubts });
}

async function save({ id, label, subject_id, more, replace }) {
  const pairs = more
    .split(";")
    .filter((text) => text.trim())
    .map((text) => text.match(/^\s*([\w ]+?)\s*=\s*(.*\S)\s*$/));
  if (pairs.includes(null)) throw new Error("Write fields as level=L1; side=left.");
  const named = [
    ...pairs.map(([, name, value]) => [name.replaceAll(" ", "_"), value]),
    ...Object.entries({ label, subject_id }),
  ];
  await call("POST", `${collectionPath()}/outlines`, {
    id,
    points: editor.points,
    fields: Object.fromEntries(named.filter(([, value]) => value)),
    image: state().get("image"),
    is_checked: true,
    mirrored: state().get("mirrored"),
    replace: Boolean(replace),
  });
  toast(`Saved as ${id}.`);
}

const choose = (image) => go({ image, points: null, box: null, doubt: null });
$("#image").onchange = guarded(async ({ target }) => {
  const files = [...target.files];
  target.value = "";
  choose((await upload("/images", files)).image);
});
onSubmit($("#pushed"), async ({ study }) =>
  choose((await call("GET", `/studies/${study}/images`))[0] ?? "none"),
);
onSubmit(form, fit);
onSubmit($("#save"), save);
for (const button of document.querySelectorAll("[data-zoom]"))
  button.onclick = () => editor?.zoom(Number(button.dataset.zoom));
$("#search").onclick = () => {
  const query = fresh({ points: state().get("points"), image: state().get("image") });
  location.assign(location.pathname.replace(/fit$/, "search") + query);
};
[$("#save").hidden, $("#not-yours").hidden] = [!owns(collection), owns(collection)];
addEventListener("hashchange", open);
open();
