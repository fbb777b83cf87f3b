// Whether a person is at the page, and what happens when their session ends.

const ATTENDED_MILLISECONDS = 10_000;
let [touchedAt, hasEnded] = [0, false];

for (const kind of ["keydown", "pointerdown", "wheel"])
  addEventListener(kind, () => (touchedAt = Date.now()), { capture: true, passive: true });

// What a page fetches by itself must not keep its session alive.
export const isAttended = () => Date.now() - touchedAt < ATTENDED_MILLISECONDS;

// The patients go first, in case the sign-in page cannot be loaded.
export function endSession() {
  if (hasEnded) return;
  hasEnded = true;
  document.body.hidden = true;
  location.reload();
}

export const askBeforeLeaving = (isUnsaved) =>
  addEventListener("beforeunload", (event) => !hasEnded && isUnsaved() && event.preventDefault());
