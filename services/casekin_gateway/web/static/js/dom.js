// Build elements. Strings always become text, never markup.

export const $ = (selector) => document.querySelector(selector);
const shown = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), guarded(value));
    else if (name === "style") Object.assign(element.style, value);
    else if (value || value === 0) element.setAttribute(name, value);
  }
  element.append(...shown(children));
  return element;
}

// h("a.button.small", { href }, "text")
function builder(create) {
  return (selector, attributes, ...children) => {
    const [tag, ...classes] = selector.split(".");
    return filled(
      create(tag),
      { class: classes.filter(Boolean).join(" "), ...attributes },
      children,
    );
  };
}
export const h = builder((tag) => document.createElement(tag));
export const svg = builder((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));

export const button = (text, onclick, kind = "", more = {}) =>
  h(`button.${kind}`, { type: "button", onclick, ...more }, text);
// A select whose choice is a deed. Closed, it would take each arrow or letter for a choice.
export function menu(attributes, ...options) {
  const onkeydown = (event) => {
    if (event.target !== event.currentTarget) return; // It is open, and an option has the focus.
    const isMove = /^(Arrow|Page|Home|End)/.test(event.key);
    if (event.ctrlKey || event.metaKey || !(isMove || /^\S$/.test(event.key))) return;
    event.preventDefault();
    if (isMove) event.target.showPicker();
  };
  return h("select.small", { onkeydown, ...attributes }, options);
}
export const isTyping = ({ target }) =>
  Boolean(target.closest("select, textarea, input:not([type=checkbox], [type=range])"));
export const badge = (text, kind = "") => h(`span.badge.${kind}`, { title: text }, text);
export const empty = (text) => h("p.empty", {}, text);
export const problem = (error) => h("p.empty.problem", { role: "alert" }, error.message);

// A field that outlives the change keeps the keyboard. An open menu is waited for, or the rest
// of a word that is being typed in it would be taken for the page's keys.
const putOff = new WeakMap();
export function fill(container, build) {
  clearTimeout(putOff.get(container));
  if (container.querySelector("option:focus")) {
    putOff.set(container, setTimeout(fill, 100, container, build));
    return;
  }
  const { activeElement } = document;
  container.replaceChildren(...shown([typeof build === "function" ? build() : build]));
  if (container.contains(activeElement)) activeElement.focus({ preventScroll: true });
}

export const bar = (share, background) =>
  h("div.bar", { style: { width: `${100 * share}%`, background } });
export const stats = (pairs) =>
  h(
    "div.stats",
    {},
    pairs.map(([name, value]) => h("div", {}, h("b", {}, value), h("span.quiet", {}, name))),
  );

export function table(headings, rows, kind = "") {
  const cells = (tag, values) =>
    h(
      "tr",
      {},
      values.map((value) => h(tag, {}, value)),
    );
  return h(
    `table.${kind}`,
    {},
    h("thead", {}, cells("th", headings)),
    h(
      "tbody",
      {},
      rows.map((row) => cells("td", row)),
    ),
  );
}

export const within = (value, least, most) => Math.min(most, Math.max(least, value));
export const spaced = (name) => name.replaceAll("_", " ");
export const percent = (share) => `${(100 * share).toFixed(share > 0 && share < 0.095 ? 1 : 0)}%`;
export const rounded = (value) => value.toFixed(Math.abs(value) >= 99.5 ? 0 : 1);

let fading;
export function toast(message) {
  $("#toast").textContent = message;
  clearTimeout(fading);
  fading = setTimeout(() => $("#toast").replaceChildren(), 7000);
}

export function guarded(action) {
  return async (...values) => {
    try {
      await action(...values);
    } catch (error) {
      toast(error.message);
    }
  };
}

export function onSubmit(form, action) {
  form?.addEventListener("submit", (event) => {
    event.preventDefault();
    guarded(action)(Object.fromEntries(new FormData(form)), event.submitter);
  });
}

// Fills a container, with its loading and error states. Only the latest call shows, and
// `build` can ask whether it still is that.
const latest = new WeakMap();
export async function show(container, build) {
  const call = Symbol();
  const isLatest = () => latest.get(container) === call;
  latest.set(container, call);
  container.setAttribute("aria-busy", "true");
  const content = await build(isLatest).catch(problem);
  if (!isLatest()) return;
  fill(container, content);
  container.removeAttribute("aria-busy");
}
