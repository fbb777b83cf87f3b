import { call, known, resultOf } from "../api.js";
import { $, guarded, toast } from "../dom.js";

history.replaceState(null, "", "/open"); // The accession number stays out of the history.
$("#fetch")?.addEventListener(
  "click",
  guarded(async () => {
    toast("Fetching…");
    const { studies } = await resultOf((await call("POST", "/pacs/fetch", known)).id);
    location.replace(`/studies/${studies[0]}`);
  }),
);
