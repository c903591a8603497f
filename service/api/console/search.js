// The table of decisions: the newest, or those of a chip, a lot or a wafer.

import { call, callInTurn } from "./api.js";
import { byId, cell, fill, html, link } from "./dom.js";
import { panel } from "./panel.js";
import { showRecord } from "./record.js";
import { dateAndTime, percent, scoreText, verdict, words } from "./text.js";
import { onViewChange, setView, view } from "./view.js";

const FIRST_ROWS = 12;
const MORE_ROWS = 50;
const MAX_PAGE = 1000; // the API's
const form = byId("search");
let wanted = FIRST_ROWS;

// A chip that is asked for by its id is found whichever model decided it.
const filters = () => ({
  model: view.chip_id ? "" : view.model,
  chip_id: view.chip_id,
  lot: view.lot,
  wafer: view.wafer,
  decision: view.decision,
});

const table = panel({
  question: filters,
  async load(_, signal) {
    const decisions = [];
    let next = null;
    do {
      const limit = Math.min(wanted - decisions.length, MAX_PAGE);
      const page = await callInTurn("decisions", { ...filters(), limit, cursor: next }, { signal });
      decisions.push(...page.decisions);
      next = page.next;
    } while (next && decisions.length < wanted);
    return { decisions, next };
  },
  show(page, model, problem) {
    if (!page && !problem) wanted = FIRST_ROWS;
    const chips = page?.decisions ?? [];
    const columns = columnsFor(model).filter(([, textOf]) => chips.some((chip) => textOf(chip) !== null));
    fill(
      byId("decision-columns"),
      columns.map(([name]) => html("th", {}, name)),
    );
    fill(
      byId("decisions"),
      chips.map((chip) => row(chip, columns)),
    );
    // Rows that look the same are kept, though the chips behind them may be newer.
    chips.forEach((chip, n) => (byId("decisions").rows[n].onclick = () => showRecord(chip, model)));
    const isFiltered = view.chip_id || view.lot || view.wafer || view.decision;
    const none = isFiltered ? "No decision matches." : "No decisions yet.";
    byId("search-note").textContent = problem ?? (page && !chips.length ? none : "");
    byId("older").hidden = !page?.next;
  },
});

// A column that no chip has is left out.
function columnsFor(model) {
  const isOwn = (chip) => chip.model === model.model && chip.version === model.version;
  const metLimits = (chip) => isOwn(chip) && model.isLimitsOnly && chip.decision === "accept";
  const fewScores = ({ scores }) =>
    Object.keys(scores).length > 3
      ? null
      : Object.entries(scores)
          .map(([test, score]) => `${test} ${scoreText(score)}`)
          .join(" · ");
  return [
    ["Time", (chip) => link(dateAndTime(chip.time), () => {})],
    ["Chip", (chip) => chip.chip_id ?? "–"],
    ["Lot", (chip) => chip.lot],
    ["Wafer", (chip) => chip.wafer],
    ["x, y", (chip) => (chip.x === null ? null : `${chip.x}, ${chip.y ?? "–"}`)],
    ["Site", (chip) => chip.site],
    ["Decision", (chip) => html("span", { class: `pill ${chip.decision}` }, verdict(chip.decision))],
    ["Reason", (chip) => (metLimits(chip) ? "within limits" : words(chip.reason))],
    [
      "Failed test",
      (chip) =>
        chip.failed_test && (chip.model === model.model ? model.label(chip.failed_test) : chip.failed_test),
    ],
    ["P(good)", (chip) => (chip.probability === null || metLimits(chip) ? null : percent(chip.probability))],
    ["Outcome", (chip) => chip.outcome],
    ["Scores", fewScores],
    ["Model", (chip) => (isOwn(chip) ? null : `${chip.model} ${chip.version}`)],
  ];
}

function row(chip, columns) {
  const contents = columns.map(([, textOf]) => textOf(chip) ?? "–");
  return html(
    "tr",
    {},
    ...contents.map((content) => (content instanceof Node ? html("td", {}, content) : cell(content))),
  );
}

// A lot that only another model has decided is shown with that model.
async function modelOf(lot) {
  const newest = (model) =>
    call("decisions", { lot, model, limit: 1 }).then(
      (page) => page.decisions[0]?.model,
      () => null,
    );
  const name = lot && ((await newest(view.model)) ?? (await newest(null)));
  return [...byId("model").options].some((option) => option.value === name) ? name : view.model;
}

form.onsubmit = async (event) => {
  event.preventDefault();
  const [chip_id, lot] = [form.chip_id.value.trim(), form.lot.value.trim()];
  const wafer = lot === view.lot && !chip_id ? view.wafer : "";
  setView({ model: await modelOf(lot), chip_id, lot, wafer, decision: form.decision.value });
};
form.decision.onchange = () => form.requestSubmit();

byId("older").onclick = () => {
  wanted += MORE_ROWS;
  table.reload();
};

function showFilters() {
  for (const field of ["chip_id", "lot", "decision"]) form[field].value = view[field];
}
onViewChange(showFilters);
showFilters();
