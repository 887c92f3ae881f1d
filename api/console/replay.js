// Asks for a replay or its preview, and follows the run.
import { byId, failure, field, formById, html, pause, show } from "./dom.js";
import { runEntry } from "./history.js";
import { askWithToken } from "./server.js";

const POLL_PERIOD_MS = 400;
const form = formById("replay-form");
let submissions = 0;

/** @param {boolean} isPreview */
async function submit(isPreview) {
  const [scope, mine] = [field(form, "scope").value, ++submissions];
  const body = {
    [scope]: scope === "all" || field(form, "value").value.trim(),
    from: field(form, "from").value || null,
    to: field(form, "to").value || null,
    dry_run: isPreview,
  };
  /** @type {Run} */
  let run = await askWithToken("POST", "v1/replays", body);
  while (mine === submissions) {
    show("replay-outcome", runEntry(run, "form"), html("ul", {}, ...run.tally.examples.map((line) => html("li", {}, line))));
    if (run.finished_at) return;
    await pause(POLL_PERIOD_MS);
    run = await askWithToken("GET", `v1/replays/${run.id}`);
  }
}

export function startReplayForm() {
  const [scope, value] = [field(form, "scope"), field(form, "value")];
  scope.onchange = () => {
    value.disabled = byId("replay-value-label").hidden = scope.value === "all";
    value.value = scope.value === "since" ? "1h" : "";
    show("replay-value-name", scope.value === "since" ? "Within the past" : "Id");
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    submit(event.submitter?.getAttribute("value") !== "replay").catch((error) => show("replay-outcome", failure(error)));
  };
}
