// Whether the server decides. It is asked apart from all else, so that no slow answer hides a stop.

import { NoAnswerError, call, describe } from "./api.js";
import { byId, fill, html, say } from "./dom.js";
import { dateAndTime } from "./text.js";
import { view } from "./view.js";

const POLL_MS = 2000;
const PATIENCE_SECONDS = 3;
const problems = { health: [], page: null };
let silentSince = null;

function showProblems() {
  const texts = new Set([...problems.health, problems.page].filter(Boolean));
  fill(
    byId("problems"),
    [...texts].map((text) => html("p", {}, `⚠ ${text}`)),
  );
}

// Only the health check tells of an outage, so that the message ends with it.
export function showProblem(error) {
  problems.page = error instanceof NoAnswerError ? null : error?.message;
  showProblems();
}

function showHealth(isWell, text, details) {
  byId("health").className = `pill ${isWell ? "accept" : "reject"}`;
  say("health", `${isWell ? "✓" : "✕"} ${text}`);
  document.body.classList.toggle("is-stale", Boolean(silentSince));
  problems.health = details;
  showProblems();
}

// The default model answers every station that names none, so it counts whichever is shown.
async function check(onReturn) {
  const ask = (model) => call("health", { model }, { seconds: PATIENCE_SECONDS });
  const usual = await ask(null);
  const shown = view.model && view.model !== usual.model ? await ask(view.model) : usual;
  const [isUsualWell, isShownWell] = [usual.status === "ok", shown.status === "ok"];
  if (silentSince) onReturn();
  silentSince = null;
  showHealth(isUsualWell && isShownWell, isUsualWell && isShownWell ? "Deciding" : "Not deciding", [
    isShownWell &&
      !isUsualWell &&
      `Model ${shown.model} decides, but requests that name no model are refused.`,
    describe(usual.detail),
    describe(shown.detail),
    ...Object.values(usual.problems ?? {}),
  ]);
}

function showOutage(error) {
  silentSince ??= Date.now();
  showHealth(false, "No answer", [`${error.message} This page is as it was at ${dateAndTime(silentSince)}.`]);
}

// `onReturn` is called when an outage ends.
export async function watchHealth(onReturn) {
  if (!document.hidden) await check(onReturn).catch(showOutage);
  setTimeout(watchHealth, POLL_MS, onReturn);
}
