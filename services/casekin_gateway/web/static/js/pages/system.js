import { call } from "../api.js";
import { $, bar, button, h, percent, show, spaced, stats, table } from "../dom.js";

const REFRESH_MILLISECONDS = 3000;
const panel = (title, ...content) => h("section.panel", {}, h("h2", {}, title), content);

function workers({
  workers: alive,
  stage_seconds: stages,
  oldest_queued_seconds: waited,
  free_bytes: free,
}) {
  const processes = Object.values(alive).reduce((a, b) => a + b, 0);
  const slowest = Math.max(...Object.values(stages));
  return panel(
    "Workers",
    stats([
      ["processes", processes],
      ["longest wait", `${waited.toFixed(0)} s`],
      ["disk free", `${(free / 2 ** 30).toFixed(0)} GiB`],
    ]),
    !processes && h("p.problem", {}, "No worker is running."),
    table(
      ["Stage", "Seconds", ""],
      Object.entries(stages).map(([stage, seconds]) => [
        stage,
        seconds.toFixed(2),
        bar(seconds / slowest),
      ]),
      "bars",
    ),
  );
}

function trees(index) {
  if (!index) return panel("Index", h("p.problem", {}, "The index is not answering."));
  const row = ([method, tree]) => [
    method,
    tree.tests_before.toFixed(0),
    tree.adapted
      ? `${tree.tests_after.toFixed(0)} (${percent(1 - tree.tests_after / tree.tests_before)} fewer)`
      : "no gain",
    tree.trained_on,
    tree.intrinsic_dimension?.toFixed(1),
  ];
  return panel(
    "Index",
    stats([
      ["studies", index.studies.toLocaleString()],
      ["prototypes' version", index.prototypes_version ?? "none"],
    ]),
    table(
      ["Method", "Steps a search", "Once adapted", "Trained on", "Dimension"],
      Object.entries(index.trees).map(row),
    ),
  );
}

function taskRow({ id, kind, owner, status, remark }) {
  const isOpen = ["waiting", "running"].includes(status);
  const cancel =
    isOpen && button("Cancel", () => call("DELETE", `/tasks/${id}`).then(() => draw()), "small");
  return [`${id}: ${spaced(kind)}`, owner, isOpen ? "under way" : status, remark, cancel];
}

function draw() {
  return show($("#system"), async () => {
    const { activity, index, tasks } = await call("GET", "/system");
    const { faults, notices } = activity;
    return [
      faults.length + notices.length > 0 &&
        panel(
          "Needs an admin",
          faults.map((fault) => h("p.problem", {}, fault)),
          notices.map((notice) => h("p", {}, notice)),
        ),
      panel(
        "Queue",
        stats(
          Object.entries(activity.studies).map(([status, count]) => [
            spaced(status),
            count.toLocaleString(),
          ]),
        ),
      ),
      h("div.halves", {}, workers(activity), trees(index)),
      tasks.length > 0 &&
        panel("Tasks", table(["Task", "For", "Status", "", ""], tasks.map(taskRow))),
    ];
  });
}

draw();
setInterval(() => $("#system").contains(document.activeElement) || draw(), REFRESH_MILLISECONDS);
