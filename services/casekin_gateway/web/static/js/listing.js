// Put studies on a case list.

import { call } from "./api.js";
import { menu, toast } from "./dom.js";

export async function startList(name, studies) {
  location.assign(`/lists/${(await call("POST", "/lists", { name, studies })).id}`);
}

export function addToList(study) {
  const choice = menu({
    "aria-label": "Add to a list",
    onfocus: async () => {
      if (choice.length > 2) return;
      const lists = await call("GET", "/lists");
      choice.length = 2;
      choice.append(...lists.map(({ id, name }) => new Option(name, id)));
    },
    onchange: async () => {
      const [{ value, text }] = choice.selectedOptions;
      choice.value = "";
      choice.blur(); // The next key is the page's.
      if (value === "new") return startList("New list", [study.id]);
      await call("PUT", `/lists/${value}/studies/${study.id}`, {});
      return toast(`It is on ${text}.`);
    },
  });
  choice.append(new Option("Add to a list", ""), new Option("A new list", "new"));
  return choice;
}
