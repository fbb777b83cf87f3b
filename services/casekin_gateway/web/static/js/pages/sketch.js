import { go, state } from "../address.js";
import { $, button, h, spaced, svg, table } from "../dom.js";
import { showSimilar } from "../similar.js";

// Each place's side, outline and middle, on a chest seen from the front.
const RIGHT_UPPER = "M150 30C105 30 62 85 52 150L152 150Z";
const PLACES = [
  ["upper", "right", RIGHT_UPPER, 112, 105],
  ["middle", "right", "M52 150L152 150L146 215L90 205Z", 114, 180],
  ["lower", "right", "M52 150L90 205L146 215L143 250C110 235 70 245 42 280Z", 78, 228],
  ["upper", "left", "M230 30C275 30 318 85 328 150L300 195L250 205L228 150Z", 270, 120],
  ["lower", "left", "M328 150L338 280C312 250 285 243 262 250L250 205L300 195Z", 303, 230],
  ["mediastinum", "right", "M156 45L188 45L188 190L156 190Z", 172, 100],
  ["mediastinum", "left", "M192 45L224 45L224 190L192 190Z", 208, 100],
  ["spine", "central", "M172 196L208 196L208 285L172 285Z", 190, 245],
  ["chest_wall", "right", "M70 55C30 110 18 200 16 280L34 280C38 190 48 120 84 66Z", 36, 170],
  [
    "chest_wall",
    "left",
    "M310 55C350 110 362 200 364 280L346 280C342 190 332 120 296 66Z",
    344,
    170,
  ],
];
const CAPTIONS = [
  ["R", 16, 40],
  ["L", 364, 40],
  ["nodes", 190, 36],
  ["spine", 190, 298],
  ["ribs", 25, 294],
  ["ribs", 355, 294],
];

const lesions = () =>
  state()
    .getAll("lesion")
    .map((text) => {
      const [place, side, volume, suv] = text.split(",");
      return { place, side, volume_ml: Number(volume), suv_max: Number(suv) };
    });
const keep = (list) => go({ lesion: list.map((one) => Object.values(one).join(",")), mark: null });
const nameOf = ({ place, side }) =>
  `${side === "central" ? "" : side} ${spaced(place)}${["upper", "middle", "lower"].includes(place) ? " lung" : ""}`.trim();

function region([place, side, d]) {
  const isLung = nameOf({ place, side }).endsWith("lung");
  const add = () =>
    keep([...lesions(), { place, side, volume_ml: isLung ? 20 : 3, suv_max: isLung ? 10 : 7 }]);
  const onkeydown = ({ key }) => ["Enter", " "].includes(key) && add();
  return svg("path.organ", {
    d,
    role: "button",
    tabindex: 0,
    "aria-label": `Add a lesion: ${nameOf({ place, side })}`,
    onclick: add,
    onkeydown,
  });
}

const dots = svg("g", {});
$("#chest").append(
  svg(
    "svg",
    { viewBox: "0 15 380 295" },
    PLACES.map(region),
    CAPTIONS.map(([text, x, y]) => svg("text", { x, y }, text)),
    dots,
  ),
);

let listed = "";
function draw() {
  const list = lesions();
  dots.replaceChildren(
    ...list.map((one, i) => {
      const [, , , cx, cy] = PLACES.find(
        ([place, side]) => place === one.place && side === one.side,
      );
      return svg("circle.sketched", {
        cx,
        cy: cy + 12 * (i % 4) - 12,
        r: Math.max(4, 5 * Math.cbrt(one.volume_ml)),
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
