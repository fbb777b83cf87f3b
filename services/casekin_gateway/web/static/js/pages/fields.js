import { call, takingTurns } from "../api.js";
import { $, button, empty, h, onSubmit, show, table, toast } from "../dom.js";

// Each change starts from what is stored now, so that it undoes neither an earlier one nor another's.
const inTurn = takingTurns();

const edit = (change) =>
  inTurn(async () => {
    const settings = await call("GET", "/outcomes/settings");
    await call("PUT", "/outcomes/settings", { ...settings, ...change(settings) });
    toast("Saved.");
  });

const share = (field, isShared) =>
  inTurn(async () => {
    const stored = await call("GET", "/records/fields");
    const shared = stored.filter((one) => (one.name === field ? isShared : one.is_shared));
    await call("PUT", "/records/shared", { fields: shared.map(({ name }) => name) });
  });

function fieldRow({ name, studies, example, is_shared: isShared }, { fields, endpoints }) {
  const check = (label, isOn, act, isLocked) =>
    h("input", {
      type: "checkbox",
      "aria-label": `${label}: ${name}`,
      checked: isOn && "checked",
      disabled: isLocked && "disabled",
      onchange: ({ target }) => act(target.checked).finally(draw),
    });
  const without = (names) => names.filter((other) => other !== name);
  const choose = (isOn) =>
    edit((now) => ({ fields: [...without(now.fields), ...(isOn ? [name] : [])] }));
  const raise = () =>
    edit((now) => ({
      fields: without(now.fields).toSpliced(Math.max(0, now.fields.indexOf(name) - 1), 0, name),
    }));
  const isDate = endpoints.some((one) => [one.event_date, one.last_date].includes(name));
  return [
    name,
    studies,
    h("span.quiet", {}, example),
    [
      check("Outcome", fields.includes(name), choose),
      fields.indexOf(name) > 0 && button("Up", () => raise().finally(draw), "small"),
    ],
    check("Shared", isShared, (isOn) => share(name, isOn), isDate),
  ];
}

function endpointRow({ name, event, event_date: when, last_date: last }) {
  const remove = () =>
    edit((now) => ({ endpoints: now.endpoints.filter((one) => one.name !== name) }));
  return [name, event, when, last, button("Remove", () => remove().finally(draw), "small")];
}

function draw() {
  return show($("#fields"), async () => {
    const [fields, settings] = await Promise.all(
      ["/records/fields", "/outcomes/settings"].map((path) => call("GET", path)),
    );
    const place = ({ name }) => settings.fields.indexOf(name) + 1 || fields.length + 1;
    $("#names").replaceChildren(...fields.map(({ name }) => new Option(name)));
    if (!fields.length) return empty("No records yet. Import them on the Admin page.");
    return [
      settings.endpoints.length > 0 &&
        table(
          ["Curve", "Event", "Its date", "Last known without it", ""],
          settings.endpoints.map(endpointRow),
        ),
      table(
        ["Field", "Studies", "Example", "An outcome", "Shared with readers"],
        fields.sort((a, b) => place(a) - place(b)).map((one) => fieldRow(one, settings)),
      ),
    ];
  });
}

onSubmit($("#endpoint"), async ({ dates, ...endpoint }) => {
  const added = { ...endpoint, dates: dates || null };
  await edit((now) => ({
    endpoints: [...now.endpoints.filter(({ name }) => name !== added.name), added],
  }));
  await draw();
});
draw();
