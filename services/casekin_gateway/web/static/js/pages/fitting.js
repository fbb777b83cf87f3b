import { changed, fresh, go, state } from "../address.js";
import { call, collectionPath, known, request, resultOf, upload } from "../api.js";
import { $, guarded, onSubmit, show, svg, toast } from "../dom.js";
import { line, pointerAt } from "../outline.js";

const collection = (await call("GET", "/collections")).find(({ name }) => name === known.name);
const [overlay, box] = [svg("g", {}), svg("rect.box", {})];
const invitation = $("#film p");
// The drawing has square pixels, so its y is the image's row times `aspect`.
let [drawing, aspect, points] = [null, 1, []];

function film(picture, href) {
  const size = { width: picture.width, height: picture.height * aspect };
  drawing = svg(
    "svg",
    { viewBox: `0 0 ${size.width} ${size.height}` },
    svg("image", { href, ...size, preserveAspectRatio: "none" }),
    box,
    overlay,
  );
  drawing.onpointerdown = (down) => {
    if (down.target.matches(".handle")) return;
    const [x0, y0] = pointerAt(drawing, down);
    drag(down, ([x1, y1]) => {
      const [x, y, width, height] = [
        Math.min(x0, x1),
        Math.min(y0, y1),
        Math.abs(x1 - x0),
        Math.abs(y1 - y0),
      ];
      for (const [name, value] of Object.entries({ x, y, width, height }))
        box.setAttribute(name, value);
      $("[name=box]").value = [x, y / aspect, x + width, (y + height) / aspect]
        .map(Math.round)
        .join(", ");
    });
  };
  return drawing;
}

function drag(down, onMove) {
  drawing.setPointerCapture(down.pointerId);
  drawing.onpointermove = (event) => onMove(pointerAt(drawing, event));
  drawing.onpointerup = () => (drawing.onpointermove = null);
}

function handle([cx, cy], i) {
  const element = svg("circle.handle", {
    cx,
    cy,
    r: drawing.viewBox.baseVal.width / 220,
    tabindex: 0,
    "aria-label": `Point ${i}`,
  });
  const move = (point) => {
    points[i] = point;
    ["cx", "cy"].forEach((name, axis) => element.setAttribute(name, point[axis]));
    overlay.firstChild.setAttribute("points", points.join(" "));
  };
  element.onpointerdown = (event) => drag(event, move);
  element.onkeydown = (event) => {
    const step = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[
      event.key
    ];
    if (!step) return;
    event.preventDefault();
    move(points[i].map((value, axis) => value + step[axis]));
  };
  return element;
}

function showOutline(outline) {
  points = outline ?? [];
  overlay.replaceChildren(line(points, collection.closed, "match"), ...points.map(handle));
  $("#keep").hidden = !outline;
}

function open() {
  const { image, points: kept } = Object.fromEntries(state());
  showOutline(null);
  show($("#film"), async () => {
    if (!image) return invitation;
    const response = await request("GET", `/images/${encodeURIComponent(image)}`);
    const png = await response.blob();
    const picture = await createImageBitmap(png);
    if (image !== state().get("image")) return null;
    aspect = Number(response.headers.get("X-Pixel-Aspect"));
    const shown = film(picture, URL.createObjectURL(png));
    showOutline(kept && JSON.parse(kept));
    return shown;
  });
}

const choose = (image) => go({ image, points: null });
$("#image").onchange = guarded(async ({ target }) =>
  choose((await upload("/images", target.files)).image),
);
onSubmit($("#pushed"), async ({ study }) =>
  choose((await call("GET", `/studies/${study}/images`))[0] ?? "none"),
);
onSubmit($("#fit"), async (values) => {
  const asked = {
    image: state().get("image"),
    box: values.box.split(",").map(Number),
    inside: values.inside || null,
    mirrored: Boolean(values.mirrored),
  };
  toast("Fitting…");
  const { outline } = await resultOf((await call("POST", `${collectionPath()}/fit`, asked)).id);
  if (asked.image === state().get("image")) showOutline(outline);
  toast("");
});
onSubmit($("#keep"), async ({ id, label }) => {
  await call("POST", `${collectionPath()}/outlines`, {
    id,
    points,
    fields: label ? { label } : {},
    image: state().get("image"),
  });
  toast(`Saved as ${id}.`);
});
$("#search").onclick = () => {
  const short = JSON.stringify(
    points.map((point) => point.map((value) => Number(value.toFixed(2)))),
  );
  history.replaceState(null, "", changed({ points: short })); // For when Back returns here.
  const query = fresh({ points: short, image: state().get("image") });
  location.assign(location.pathname.replace(/fit$/, "search") + query);
};
addEventListener("hashchange", open);
open();
