// Whether the server decides. It is asked apart from all else, so that no slow answer hides a stop.

import { call } from "./api.js";
import { byId, fill, html } from "./dom.js";
import { view } from "./view.js";

const POLL_MS = 2000;
const PATIENCE_SECONDS = 3;
const problems = { health: [], page: null };

function showProblems() {
  const texts = new Set([...problems.health, problems.page].filter(Boolean));
  fill(
    byId("problems"),
    [...texts].map((text) => html("p", {}, `⚠ ${text}`)),
  );
}

export function showProblem(text) {
  problems.page = text;
  showProblems();
}

function showHealth(isWell, text, details) {
  byId("health").className = `pill ${isWell ? "accept" : "reject"}`;
  fill(byId("health"), [new Text(`${isWell ? "✓" : "✕"} ${text}`)]);
  problems.health = details;
  showProblems();
}

// The default model answers every station that names none, so it counts whichever is shown.
async function check() {
  const ask = (model) => call("health", { model }, { seconds: PATIENCE_SECONDS });
  const usual = await ask(null);
  const shown = view.model && view.model !== usual.model ? await ask(view.model) : usual;
  const [isUsualWell, isShownWell] = [usual.status === "ok", shown.status === "ok"];
  showHealth(isUsualWell && isShownWell, isUsualWell && isShownWell ? "Deciding" : "Not deciding", [
    isShownWell &&
      !isUsualWell &&
      `Model ${shown.model} decides, but requests that name no model are refused.`,
    usual.detail,
    shown.detail,
    ...Object.values(usual.problems ?? {}),
  ]);
}

export async function watchHealth() {
  if (!document.hidden) await check().catch((error) => showHealth(false, "No answer", [error.message]));
  setTimeout(watchHealth, POLL_MS);
}
