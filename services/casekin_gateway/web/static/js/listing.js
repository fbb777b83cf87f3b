// Put studies on a case list.

import { call } from "./api.js";
import { h, toast } from "./dom.js";

export async function startList(name, studies) {
  location.assign(`/lists/${(await call("POST", "/lists", { name, studies })).id}`);
}

export function addToList(study) {
  const menu = h("select.small", {
    "aria-label": "Add to a list",
    onfocus: async () => {
      if (menu.length > 2) return;
      const lists = await call("GET", "/lists");
      menu.length = 2;
      menu.append(...lists.map(({ id, name }) => new Option(name, id)));
    },
    onchange: async () => {
      const [{ value, text }] = menu.selectedOptions;
      menu.value = "";
      if (value === "new") return startList("New list", [study.id]);
      await call("PUT", `/lists/${value}/studies/${study.id}`, {});
      return toast(`It is on ${text}.`);
    },
  });
  menu.append(new Option("Add to a list", ""), new Option("A new list", "new"));
  return menu;
}
