// A view's state lives in its address, after the #, which browsers do not send to servers.

export const state = () => new URLSearchParams(location.hash.slice(1));

export function changed(values, params = state()) {
  for (const [name, value] of Object.entries(values)) {
    params.delete(name);
    for (const one of [value].flat()) if (one || one === 0) params.append(name, one);
  }
  return `#${params}`;
}

export const fresh = (values) => changed(values, new URLSearchParams());

export function go(values) {
  location.hash = changed(values);
}

// Keeps a form and the address alike, and draws the view whenever the address changes.
// `resets` gives what else to change, from the name of the field that changed.
export function bind(form, draw, resets = () => ({})) {
  const fields = [...form.elements].filter((field) => field.name);
  const follow = () => {
    for (const field of fields) {
      const value = state().get(field.name);
      if (field.type === "checkbox") field.checked = value !== null;
      else field.value = value ?? (field.type === "range" ? 0 : "");
      if (value !== null) field.closest("details")?.setAttribute("open", "");
    }
    return draw();
  };
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("change", ({ target }) => {
    const isOff =
      target.type === "checkbox"
        ? !target.checked
        : target.type === "range" && target.value === "0";
    go({ [target.name]: isOff ? null : target.value, ...resets(target.name) });
  });
  addEventListener("hashchange", follow);
  return follow();
}

export const given = (names, read = String) =>
  Object.fromEntries(
    names.filter((name) => state().has(name)).map((name) => [name, read(state().get(name))]),
  );

export const conditions = () =>
  (state().get("where") ?? "")
    .split(";")
    .map((text) => text.trim())
    .filter(Boolean);
