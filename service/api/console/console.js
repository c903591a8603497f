// Keeps the page in step with the server. Each part below fills its own panels.

import { call } from "./api.js";
import { byId, fill, say, setOptions } from "./dom.js";
import { showProblem, watchHealth } from "./health.js";
import { withTests } from "./model.js";
import { updatePanels } from "./panel.js";
import { PAGES, goTo, linkTo, onViewChange, setView, view } from "./view.js";
import "./lots.js";
import "./holds.js";
import "./files.js";
import "./wafers.js";
import "./history.js";
import "./record.js";
import "./search.js";
import "./alarms.js";
import "./figures.js";
import "./histogram.js";
import "./trial.js";

const POLL_MS = 3000;
const FULL_REFRESH_MS = 12_000; // outcomes and holds arrive with no sign in the newest decision
const picker = byId("model");
let listing = null; // the live models' names and versions
let model = null; // the description that was last fetched
let newest = null;
let refreshedAt = -Infinity;

async function showView(news) {
  if (!listing) return;
  const names = listing.models.map((each) => each.model);
  if (!view.model && names.length) {
    const name = names.includes(listing.default) ? listing.default : names[0];
    return setView({ model: name }, { isDefault: true });
  }
  const live = listing.models.find((each) => each.model === view.model);
  const options = names.map((name) => [name, name]);
  setOptions(picker, options, view.model);
  say("version", live?.version);
  if (live?.model !== model?.model || !live) {
    byId("panels").hidden = true;
    updatePanels(null);
    if (!live) return;
  }
  if (live.model !== model?.model || live.version !== model.version) {
    const described = withTests(await call("model", { model: live.model, version: live.version }));
    if (described.model !== view.model) return;
    model = described;
  }
  byId("panels").hidden = false;
  await updatePanels(model, news);
}

function showPages() {
  const link = ([page, name]) =>
    linkTo({ page }, { "aria-current": page === (view.page || "lots") && "page" }, name);
  fill(byId("pages"), Object.entries(PAGES).map(link));
}

// If the log cannot be read, the error stands in for the time, and each panel then reports it.
const newestTime = () => call("decisions", { limit: 1 }).then((page) => page.decisions[0]?.time, String);

// The figures cost the server far more than one decision does, so they wait for a new one.
async function refresh() {
  listing = await call("models", { brief: true });
  showProblem(null);
  const time = model && (await newestTime());
  const hasLogChanged = time !== newest || performance.now() - refreshedAt > FULL_REFRESH_MS;
  newest = time;
  await showView({ isPoll: true, hasLogChanged });
  if (hasLogChanged) refreshedAt = performance.now();
}

// The pause grows with the work, so that an open console leaves the server mostly alone.
async function poll() {
  const started = performance.now();
  if (!document.hidden) await refresh().catch(showProblem);
  setTimeout(poll, Math.min(Math.max(POLL_MS, 2 * (performance.now() - started)), FULL_REFRESH_MS));
}

picker.onchange = () => goTo({ model: picker.value, page: view.page, test: "", x: "", y: "" });
onViewChange(showPages);
onViewChange(() => showView().catch(showProblem));
watchHealth(() => refresh().catch(showProblem));
poll();
