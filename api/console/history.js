// Recent incidents and runs.
import { badge, duration, empty, html, reason, show } from "./dom.js";
import { askWithToken } from "./server.js";

const TONES = { queued: "warn", running: "warn", held: "bad", done: "good", failed: "bad", cancelled: "" };

/** @param {Scope} scope */
const scopeInWords = (scope) => (scope === "all" ? "everything" : Object.entries(scope).flat().join(" "));

/** @param {string} time */
const clock = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "short", timeStyle: "medium" });

/** @param {string} name */
const spaced = (name) => name.replaceAll("_", " ");

/** @param {Incident} incident */
function incidentEntry({ sign, scope, detail, opened_at, closed_at, closed_by_run }) {
  const took = closed_at && duration((Date.parse(closed_at) - Date.parse(opened_at)) / 1000);
  return html(
    "div",
    { class: "entry" },
    html(
      "div",
      { class: "row" },
      html("strong", {}, `${spaced(sign)}: ${scopeInWords(scope)}`),
      took ? badge("good", `repaired in ${took} by run ${closed_by_run}`) : badge("bad", "open"),
    ),
    html("small", {}, `Detected ${clock(opened_at)}: ${detail}`),
  );
}

/** @param {string} id @param {string} label @param {string} method @param {string} path */
function action(id, label, method, path) {
  const button = html("button", { id, type: "button" }, label);
  button.onclick = async () => show("run-note", await askWithToken(method, path).then(() => "", reason));
  return button;
}

/** @param {Run} run @param {string} place Tells the buttons of two entries for one run apart. */
export function runEntry({ id, trigger, request, status, tally, note, created_at, finished_at }, place) {
  const { scope } = request.work;
  const title = `${id}. ${spaced(request.mode)} of ${scope ? scopeInWords(scope) : "recent changes"}`;
  /** @type {Record<string, number>} */
  const share = tally.rows_estimated ? { max: tally.rows_estimated, value: tally.rows_read } : {};
  const found = request.mode === "dry_run" ? `${tally.differences} would be corrected` : `${tally.corrections} corrections sent`;
  return html(
    "div",
    { class: "entry", "data-status": status },
    html("div", { class: "row" }, html("strong", {}, title), badge(TONES[status], status)),
    html("small", {}, `${clock(created_at)}, ${trigger}: ${tally.rows_read} rows read, ${found}, ${tally.deletes} of them deletes`),
    note && html("small", {}, note),
    !finished_at && html("progress", { ...share, "aria-label": "Rows read" }),
    status === "held" && action(`${place}-confirm-${id}`, "Confirm deletes", "POST", `v1/replays/${id}/confirm`),
    !finished_at && action(`${place}-cancel-${id}`, "Cancel", "DELETE", `v1/replays/${id}`),
  );
}

/** @param {Status} status */
export function showHistory({ cause, incidents, runs }) {
  /** @param {string} what */
  const none = (what) => [empty(cause === "postgres_down" ? "The history is in Postgres, which cannot be read." : `No ${what} yet.`)];
  show("incident-list", ...(incidents.length > 0 ? incidents.map(incidentEntry) : none("incidents")));
  show("run-list", ...(runs.length > 0 ? runs.map((run) => runEntry(run, "list")) : none("runs")));
}
