import { call } from "../api.js";
import { $, empty, h, onSubmit, show, table } from "../dom.js";
import { startList } from "../listing.js";

const row = ({ id, name, size, owner, is_shared: isShared }) => [
  h("a", { href: `/lists/${id}` }, name),
  size,
  owner,
  isShared ? "every reviewer" : "its owner",
];

show($("#lists"), async () => {
  const lists = await call("GET", "/lists");
  return lists.length
    ? table(["List", "Cases", "Owner", "Seen by"], lists.map(row))
    : empty("No lists yet. Start one here, or from a study's similar cases.");
});
onSubmit($("#create"), ({ name }) => startList(name, []));
