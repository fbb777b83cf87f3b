// Calls to the gateway, and what the page knows about its user.

import { endSession, isAttended } from "./session.js";

const { dataset } = document.body;
const csrf = document.querySelector('meta[name="csrf-token"]').content;
const UNREACHED = "Casekin cannot be reached. Check the network, and try again.";
export const known = JSON.parse(dataset.known);
export const user = dataset.user;
export const isAdmin = dataset.role === "admin";
export const isReviewer = isAdmin || dataset.role === "reviewer";

export const owns = (thing) => isAdmin || thing?.owner === user;

export async function request(method, path, body) {
  const headers = { "X-CSRFToken": csrf, ...(!isAttended() && { "X-Casekin-Polling": "1" }) };
  if (body) headers["Content-Type"] = "application/json";
  const response = await fetch(`/api/v1${path}`, {
    method,
    headers,
    body: body && JSON.stringify(body),
  }).catch((cause) => {
    throw new Error(UNREACHED, { cause });
  });
  if (response.status === 401) endSession();
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({ error: UNREACHED })); // From a proxy.
  throw Object.assign(new Error(error), { status: response.status });
}

export async function call(...parts) {
  const text = await (await request(...parts)).text();
  return text ? JSON.parse(text) : null;
}

export async function download(name, ...parts) {
  const href = URL.createObjectURL(await (await request(...parts)).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
}

// A form's filled text fields, as a query.
export const queryOf = (values) =>
  new URLSearchParams(
    Object.entries(values).filter(([, value]) => value && typeof value === "string"),
  );

// Only XMLHttpRequest reports an upload's progress.
export function upload(path, files, onProgress = () => {}) {
  const form = new FormData();
  for (const file of files) form.append("files", file);
  return new Promise((resolve, reject) => {
    const sending = Object.assign(new XMLHttpRequest(), { responseType: "json" });
    sending.open("POST", `/api/v1${path}`);
    sending.setRequestHeader("X-CSRFToken", csrf);
    sending.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    sending.onerror = () => reject(new Error("The upload was cut off. Try again."));
    sending.onload = () =>
      sending.status < 300
        ? resolve(sending.response)
        : reject(new Error(sending.response?.error ?? UNREACHED));
    sending.send(form);
  });
}

// Returns a function that runs each piece of work once those before it have ended.
export function takingTurns() {
  let last = Promise.resolve();
  return (work) => (last = last.catch(() => {}).then(work));
}

const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export async function resultOf(taskId) {
  for (;;) {
    const task = await call("GET", `/tasks/${taskId}`);
    if (task.status === "failed") throw new Error(task.error);
    if (task.status === "done") return task.result;
    await pause(200);
  }
}

// After a change of the user's own, its result is looked for more often.
let eagerUntil = 0;
export const expectChange = () => (eagerUntil = Date.now() + 3000);

// Calls back whenever any study's status changes.
export async function watchStudies(onChange) {
  const pulse = () => call("GET", "/studies/pulse").catch(() => seen);
  let seen = null;
  for (;;) {
    const now = await pulse();
    if (now !== seen || now === null) await onChange(seen !== null);
    seen = now;
    const until = Date.now() + (document.hidden ? 5000 : 700);
    do await pause(50);
    while (Date.now() < until && Date.now() > eagerUntil);
  }
}

export function viewerAddress(study) {
  const fill = (_, name) => encodeURIComponent(study[name] ?? "");
  return dataset.viewer?.replace(/\{(study_uid|accession|patient_id)\}/g, fill);
}

export const collectionPath = (name = known.name) => `/collections/${encodeURIComponent(name)}`;

// Calls back when a study on the page is erased, or passes to another patient.
export function watchIdentities(shownStudies, onChange) {
  const label = ({ id, pseudonym, patient_id, patient_name }) =>
    JSON.stringify([id, pseudonym, patient_id, patient_name]);
  return watchStudies(async (isChange) => {
    const shown = shownStudies();
    if (!isChange || !shown.length) return;
    const asked = { ids: shown.map(({ id }) => id), limit: 1000 };
    const now = await call("POST", "/studies/lookup", asked).catch(() => null);
    const labels = new Set(now?.studies.map(label));
    if (now && !shown.every((study) => labels.has(label(study)))) await onChange();
  });
}
