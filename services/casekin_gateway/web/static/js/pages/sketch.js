import { go, state } from "../address.js";
import { $, button, h, spaced, svg, table } from "../dom.js";
import { showSimilar } from "../similar.js";

// From the front, in the standard body's millimetres. It is half of the outline.
const HALF_BODY =
  "M0 -505C50 -505 78 -470 78 -420C78 -370 62 -335 56 -300L60 -268C120 -250 190 -245 215 -200" +
  "L262 110L205 120L168 -130L150 40C150 120 170 200 172 300L160 560L28 560L8 385L0 385";
const LOBES = /^(upper|middle|lower)_lung$/;
// Where a site's own middle would hide behind another's, as the spine's does.
const MOVED = {
  upper_spine: [0, -250],
  lower_spine: [0, 150],
  mediastinum: [0, -185],
  heart: [8, -95],
  hilum: [38, -140],
  upper_lung: [76, -190],
  middle_lung: [82, -135],
  lower_lung: [70, -75],
  breast: [125, -115],
  chest_wall: [135, -55],
  axilla: [140, -185],
  supraclavicular_fossa: [62, -245],
  arm: [215, -20],
  leg: [95, 470],
  pelvic_bone: [115, 200],
};
const SITES = JSON.parse($("#body").dataset.sites).map(({ name, side, patches: [[centre]] }) => {
  const unsided = name.replace(`${side}_`, "");
  const [x, y] = MOVED[unsided] ?? [
    side === "central" ? centre[0] : Math.abs(centre[0]),
    -centre[2],
  ];
  return { place: unsided.replace(LOBES, "$1"), side, cx: side === "right" ? -x : x, cy: y };
});

const lesions = () =>
  state()
    .getAll("lesion")
    .map((text) => {
      const [place, side, volume, suv] = text.split(",");
      return { place, side, volume_ml: Number(volume), suv_max: Number(suv) };
    });
const keep = (list) => go({ lesion: list.map((one) => Object.values(one).join(",")) });
const nameOf = ({ place, side }) =>
  `${side === "central" ? "" : side} ${spaced(place)}${["upper", "middle", "lower"].includes(place) ? " lung" : ""}`.trim();

function region({ place, side, cx, cy }) {
  const name = nameOf({ place, side });
  const [volume, suv] = name.endsWith("lung") ? [20, 10] : [3, 7];
  const add = () => keep([...lesions(), { place, side, volume_ml: volume, suv_max: suv }]);
  const onkeydown = ({ key }) => ["Enter", " "].includes(key) && add();
  const control = { role: "button", tabindex: 0, "aria-label": `Add a lesion: ${name}` };
  const tell = () => ($("#pointed").textContent = name);
  const events = { onclick: add, onkeydown, onfocus: tell, onpointerenter: tell };
  return svg("circle.organ", { cx, cy, r: 22, ...control, ...events });
}

const dots = svg("g", {});
$("#body").append(
  svg(
    "svg.anatomy.whole",
    { viewBox: "-290 -520 580 1090" },
    [1, -1].map((sign) => svg("path.figure", { d: HALF_BODY, transform: `scale(${sign} 1)` })),
    SITES.map(region),
    svg("text", { x: -240, y: -400 }, "R"),
    svg("text", { x: 240, y: -400 }, "L"),
    dots,
  ),
);

let listed = "";
function draw() {
  const list = lesions();
  dots.replaceChildren(
    ...list.map((one, i) => {
      const here = SITES.filter(({ place }) => place === one.place);
      const { cx, cy } = here.find(({ side }) => side === one.side) ?? here[0] ?? { cx: 0, cy: 0 };
      return svg("circle.sketched", {
        cx,
        cy: cy + 5 * (i % 4),
        r: Math.max(8, 6.2 * Math.cbrt(one.volume_ml)),
      });
    }),
  );
  if (String(list.map(nameOf)) !== listed) return drawTable(list);
  // Only what has changed is set, since another field may be half typed.
  const values = list.flatMap((one) => [one.volume_ml, one.suv_max]).map(String);
  document.querySelectorAll("#lesions input").forEach((input, i) => {
    if (input.defaultValue !== values[i]) input.value = input.defaultValue = values[i];
  });
}

function drawTable(list) {
  listed = String(list.map(nameOf));
  const input = (i, name, label) =>
    h("input", {
      type: "number",
      step: "any",
      min: 0.1,
      value: list[i][name],
      "aria-label": `${label} of lesion ${i + 1}`,
      onchange: ({ target }) => keep(lesions().with(i, { ...lesions()[i], [name]: target.value })),
    });
  const row = (one, i) => [
    nameOf(one),
    input(i, "volume_ml", "Volume"),
    input(i, "suv_max", "SUV"),
    button("Remove", () => keep(lesions().toSpliced(i, 1)), "small"),
  ];
  $("#lesions").replaceChildren(
    list.length ? table(["Lesion", "ml", "SUV max", ""], list.map(row)) : "",
  );
}

addEventListener("hashchange", draw);
draw();
showSimilar(() => (lesions().length ? { sketch: lesions() } : null));
