// Keeps the page in step with the server.

import { call } from "./api.js";
import * as boundary from "./boundary.js";
import { byId, count, html, percent, rounded, setOptions } from "./dom.js";
import * as search from "./search.js";
import * as trial from "./trial.js";
import * as yields from "./yield.js";

const REFRESH_MS = 4000;
const picker = byId("model");
let model = null;

const showProblems = (texts) =>
  byId("problems").replaceChildren(...[...new Set(texts)].map((text) => html("p", {}, `⚠ ${text}`)));

function showHealth(isWell, text) {
  byId("health").className = `pill ${isWell ? "accept" : "reject"}`;
  byId("health").textContent = `${isWell ? "✓" : "✕"} ${text}`;
}

const guarded = (action) => async (...values) => {
  try {
    await action(...values);
  } catch (error) {
    showProblems([error.message]);
  }
};

async function refresh() {
  const catalog = await call("models");
  const names = catalog.models.map((each) => each.model);
  const name = [picker.value, catalog.default, names[0]].find((each) => names.includes(each));
  if (String(names) !== String([...picker.options].map((option) => option.value))) setOptions(picker, names, name);

  const health = await call("health", { model: name });
  showHealth(health.status === "ok", health.status === "ok" ? "Deciding" : "Not deciding");
  const problems = Object.entries(health.problems ?? {}).filter(([each]) => each === name || each !== catalog.default);
  showProblems([health.detail, ...problems.map(([, text]) => text)].filter(Boolean));
  document.querySelectorAll("main section").forEach((section) => (section.hidden = !name));
  if (!name) return;

  const live = catalog.models.find((each) => each.model === name);
  if (live.version !== model?.version || live.model !== model?.model) {
    byId("version").textContent = live.version;
    showRisk(live);
    await boundary.showModel(live, await call("model/sample", { model: name, version: live.version }));
    model = live;
    guarded(trial.showModel)(live);
  }
  if (!search.isPagedOn()) search.load();
  const recent = await call("decisions", { model: name, ...search.wanted, limit: 120 }).catch(() => null);
  boundary.showRecent(recent?.decisions ?? []);
  await yields.refresh(model, search.wanted.lot);
}

function showRisk({ evaluation: risk, training, threshold, degree, lambda }) {
  const tile = (label, figure, ...notes) =>
    html(
      "div",
      { class: "tile" },
      html("span", {}, label),
      html("strong", {}, figure),
      ...notes.map((note) => html("span", { class: "hint" }, note)),
    );
  const estimate = (label, figure, format, meaning) =>
    figure
      ? tile(label, format(figure.value), meaning, `95%: ${format(figure.low)} to ${format(figure.high)}`)
      : tile(label, "–", "not measured");
  byId("risk").replaceChildren(
    estimate("Escape rate", risk?.escape_rate, percent, "of bad chips accepted"),
    estimate("Overkill", risk?.overkill, percent, "of good chips rejected"),
    estimate("Defective PPM", risk?.dppm, count, "among accepted chips"),
    tile("Threshold", rounded(threshold, 3), `degree ${degree}, λ ${rounded(lambda, 2)}`, `${count(training.chips)} training chips`),
  );
}

// One refresh at a time; one asked for meanwhile follows at once.
let refreshing = false;
let isWanted = false;
async function update() {
  isWanted = true;
  if (refreshing) return;
  refreshing = true;
  while (isWanted) {
    isWanted = false;
    await refresh().catch((error) => {
      showHealth(false, "No answer");
      showProblems([error.message]);
    });
  }
  refreshing = false;
}

const tryScores = guarded(trial.tryScores);
boundary.connect({ onPick: tryScores, guarded });
search.connect({
  onSearch: update,
  onPick: (scores) => {
    byId("boundary").scrollIntoView({ behavior: "smooth", block: "center" });
    tryScores(scores);
  },
});
byId("trial-form").onsubmit = guarded((event) => {
  event.preventDefault();
  return trial.decide();
});
picker.onchange = byId("span").onchange = update;
setInterval(() => document.hidden || refreshing || update(), REFRESH_MS);
update();
