import { call, collectionPath, queryOf, upload } from "../api.js";
import { $, empty, h, onSubmit, percent, show, table } from "../dom.js";

const addressOf = (name) => `/shapes/${encodeURIComponent(name)}`;

show($("#collections"), async () => {
  const collections = await call("GET", "/collections");
  const row = ({ id, name, size, points, owner, audience, distortion }) => [
    h("a", { href: addressOf(name) }, name),
    id,
    size.toLocaleString(),
    points,
    owner,
    audience,
    distortion ? `${percent(distortion.overlap_at_10)} of the true neighbours` : "being fitted",
  ];
  if (!collections.length) return empty("No collections yet. Import outlines below.");
  return h(
    "section.panel",
    {},
    table(
      ["Collection", "Number", "Outlines", "Points", "Owner", "Seen by", "The embedding finds"],
      collections.map(row),
    ),
  );
});

onSubmit($("#import"), async ({ name, ...options }) => {
  name = name.trim().replace(/\s+/g, " ");
  const same = (await call("GET", "/collections")).find((one) => one.name === name);
  if (same && !confirm(`${name} has ${same.size} outlines already. Add these to it?`)) return;
  const progress = Object.assign($("progress"), { hidden: false });
  try {
    const path = `${collectionPath(name)}/import?${queryOf(options)}`;
    const imported = await upload(
      path,
      $("[name=files]").files,
      (share) => (progress.value = share),
    );
    const { mirrored, unmatched_fields: unmatched } = imported;
    if (mirrored) alert(`${mirrored} outlines were mirrored, to face as the others do.`);
    if (unmatched) alert(`${unmatched} rows of fields name no outline, and were left out.`);
    if (imported.remarks.length) alert(imported.remarks.join("\n"));
    location.assign(addressOf(name));
  } finally {
    progress.hidden = true;
  }
});
