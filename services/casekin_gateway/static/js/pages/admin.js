import { bind, state } from "../address.js";
import { call, upload } from "../api.js";
import { $, button, empty, h, onSubmit, show, table, toast } from "../dom.js";

function drawPeople() {
  return show($("#people"), async () => {
    const { users, tokens } = await call("GET", "/people");
    const remove = (kind, name) =>
      button(
        "Remove",
        async () => {
          if (confirm(`Remove ${name}?`))
            await call("DELETE", `/${kind}/${encodeURIComponent(name)}`).then(drawPeople);
        },
        "small",
      );
    const chooser = ({ name, role }) =>
      h(
        "select.small",
        {
          "aria-label": `Role of ${name}`,
          onchange: ({ target }) =>
            call("PUT", "/users", { name, role: target.value }).finally(drawPeople),
        },
        ["reader", "reviewer", "admin"].map(
          (option) => new Option(option, option, false, option === role),
        ),
      );
    return table(
      ["Name", "", "Role", ""],
      [
        ...users.map((one) => [one.name, "person", chooser(one), remove("users", one.name)]),
        ...tokens.map((one) => [one.name, "token", one.role, remove("tokens", one.name)]),
      ],
    );
  });
}

function drawEvents() {
  $("#export").href = `/api/v1/audit.csv?${state()}`;
  return show($("#events"), async () => {
    const events = await call("GET", `/audit?${state()}`);
    const row = (event) => [
      new Date(event.at).toLocaleString(),
      event.actor,
      event.action,
      event.subject,
      event.detail.slice(0, 70),
    ];
    return events.length
      ? table(["When", "Who", "Action", "What", ""], events.slice(0, 50).map(row))
      : empty("No event matches.");
  });
}

onSubmit($("#grant"), async (values, pressed) => {
  $("#secret").value =
    `Shown only once: ${(await call("POST", `/${pressed.value}`, values)).secret}`;
  await drawPeople();
});
onSubmit($("#records"), ({ files }) =>
  show($("#records-result"), async () => {
    const { studies, fields, unmatched } = await upload("/records", [files]);
    return [
      h("p", {}, `Attached ${fields.join(", ")} to ${studies} studies.`),
      unmatched.slice(0, 50).map(({ row, reason }) => h("p.quiet", {}, `Row ${row}: ${reason}`)),
    ];
  }),
);
onSubmit($("#backfill"), async (days) => {
  await call("POST", "/pacs/backfill", days);
  location.assign("/system");
});
onSubmit($("#erase"), async (patient) => {
  if (confirm("Erase everything of this patient's, for good?"))
    toast(`Erased ${(await call("POST", "/erasures", patient)).studies.length} studies.`);
});
drawPeople();
bind($("#options"), drawEvents);
