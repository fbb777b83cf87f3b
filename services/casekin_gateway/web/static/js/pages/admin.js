import { bind, changed, go, state } from "../address.js";
import { call, queryOf, upload } from "../api.js";
import { $, button, empty, h, menu, onSubmit, show, table } from "../dom.js";

const PAGE_SIZE = 50;

function drawPeople() {
  return show($("#people"), async () => {
    const { users, tokens, invitations } = await call("GET", "/people");
    const reset = (name) =>
      button("Reset password", () => grant("invitations", { name, reset: true }), "small");
    const remove = (kind, name, verb = "Remove") =>
      button(
        verb,
        async () => {
          if (confirm(`${verb} ${name}?`))
            await call("DELETE", `/${kind}/${encodeURIComponent(name)}`).then(drawPeople);
        },
        "small",
      );
    const chooser = ({ name, role }) =>
      menu(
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
        ...users.map((one) => [
          one.name,
          "person",
          chooser(one),
          [reset(one.name), " ", remove("users", one.name)],
        ]),
        ...invitations.map((one) => [
          one.name,
          `${one.resets_password ? "reset" : "invited"}, until ${new Date(one.expires_at).toLocaleString()}`,
          one.role,
          remove("invitations", one.name, "Withdraw"),
        ]),
        ...tokens.map((one) => [one.name, "token", one.role, remove("tokens", one.name)]),
      ],
    );
  });
}

function drawEvents() {
  $("#export").href = `/api/v1/audit.csv?${changed({ before: null }).slice(1)}`;
  return show($("#events"), async () => {
    const events = await call("GET", `/audit?${state()}`);
    const row = (event) => [
      new Date(event.at).toISOString().slice(0, 19).replace("T", " "),
      event.actor,
      event.action,
      event.subject,
      h("span.quiet", {}, event.detail),
    ];
    const paging = h(
      "div.row.heading",
      {},
      state().has("before") && button("Newest", () => go({ before: null })),
      events.length > PAGE_SIZE && button("Older", () => go({ before: events[PAGE_SIZE - 1].id })),
    );
    return events.length
      ? [
          table(["When, in UTC", "Who", "Action", "What", ""], events.slice(0, PAGE_SIZE).map(row)),
          paging,
        ]
      : empty("No event matches.");
  });
}

async function grant(kind, values) {
  $("#secret").value = `Shown only once: ${(await call("POST", `/${kind}`, values)).secret}`;
  await drawPeople();
}

onSubmit($("#grant"), (values, pressed) => grant(pressed.value, values));
onSubmit($("#records"), ({ files, ...options }) =>
  show($("#records-result"), async () => {
    const { studies, fields, unmatched, cleared } = await upload(`/records?${queryOf(options)}`, [
      files,
    ]);
    return [
      h("p", {}, `Attached ${fields.join(", ")} to ${studies} studies.`),
      cleared > 0 && h("p", {}, `Earlier values that were cleared: ${cleared}.`),
      unmatched.length > 0 &&
        h("p.problem", {}, `Rows that no study shows whole: ${unmatched.length}.`),
      h(
        "pre.scrolling",
        {},
        unmatched.map(({ row, reason }) => `Row ${row}: ${reason}\n`).join(""),
      ),
    ];
  }),
);
onSubmit($("#backfill"), async (days) => {
  await call("POST", "/pacs/backfill", days);
  location.assign("/system");
});
onSubmit($("#erase"), ({ patient_id, issuer }) =>
  show($("#erased"), async () => {
    const patient = { patient_id, issuer: issuer.trim() || null };
    const { text, studies } = await call("POST", "/erasures/preview", patient);
    if (!confirm(`Erase for good? ${text}`)) return null;
    const done = await call("POST", "/erasures", { ...patient, studies });
    return h("p", {}, `Erased. ${done.text}`);
  }),
);
drawPeople();
bind($("#options"), drawEvents, () => ({ before: null }));
