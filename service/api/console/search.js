// The table of decisions: the newest, or those of a chip, a lot or a wafer.

import { call, callInTurn } from "./api.js";
import { byId, cell, fill, html, linkButton, pill, say, setOptions } from "./dom.js";
import { LOADING, panel } from "./panel.js";
import { blamed } from "./reasons.js";
import {
  againstThreshold,
  capitalised,
  dateAndTime,
  lotAndWafer,
  scoreText,
  verdict,
  words,
} from "./text.js";
import { goTo, linkTo, onViewChange, setView, view } from "./view.js";

const FIRST_ROWS = 20;
const MORE_ROWS = 50;
const MAX_PAGE = 1000; // the API's
const DECISIONS = { "": "All", reject: "Rejects", accept: "Accepts" };
const REASONS =
  "out_of_spec tester_fail no_measurement out_of_range below_threshold retest outlier bad_neighbourhood inked";
const FIELDS = ["chip_id", "lot", "wafer", "decision"];
const [form, finder] = [byId("search"), byId("find")];
let wanted = FIRST_ROWS;

// A chip that is asked for by its id is found whichever model decided it.
const filters = () => ({
  model: view.chip_id ? "" : view.model,
  chip_id: view.chip_id,
  lot: view.lot,
  wafer: view.wafer,
  [view.decision in DECISIONS ? "decision" : "reason"]: view.decision,
});

const table = panel({
  pages: ["decisions"],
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
  show(page, model, note) {
    if (note === LOADING) wanted = FIRST_ROWS;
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
    fill(byId("search-scope"), describeSearch());
    const none = FIELDS.some((field) => view[field]) ? "No decision matches." : "No decisions yet.";
    say("search-note", note ?? (chips.length ? "" : none));
    byId("older").hidden = !page?.next;
  },
});

function describeSearch() {
  const [{ chip_id: id }, place] = [view, lotAndWafer(view)];
  if (!id) return [`of ${place || "every lot"}, the newest first`];
  if (!place) return [`of chip ${id}, in every lot and by every model`];
  return [
    `of chip ${id}, in ${place} only. `,
    linkTo({ page: "decisions", chip_id: id }, {}, "Search every lot"),
  ];
}

// Each is [heading, content, class]. A column that no chip has is left out.
function columnsFor(model) {
  const isOwn = (chip) => chip.model === model.model && chip.version === model.version;
  const metLimits = (chip) => isOwn(chip) && model.isLimitsOnly && chip.reason === "above_threshold";
  const fewScores = ({ scores }) =>
    Object.keys(scores).length > 3
      ? null
      : Object.entries(scores)
          .map(([test, score]) => `${test} ${scoreText(score)}`)
          .join(" · ") || null;
  const chance = (chip) =>
    chip.probability === null || metLimits(chip)
      ? null
      : againstThreshold(chip.probability, chip.threshold)[0];
  const failed = (chip) =>
    blamed(chip)
      .map((test) => (chip.model === model.model ? model.label(test) : test))
      .join(", ") || null;
  const decision = (chip) => {
    const aside = chip.withdrawn ? "withdrawn" : chip.overruled && "overruled";
    return aside
      ? pill("plain", `${capitalised(chip.decision)}, ${aside}`)
      : pill(chip.decision, verdict(chip.decision));
  };
  return [
    ["Time", (chip) => linkButton(dateAndTime(chip.time))],
    ["Chip", (chip) => chip.chip_id ?? "–", "name"],
    ["Lot", (chip) => chip.lot, "name"],
    ["Wafer", (chip) => chip.wafer],
    ["x, y", (chip) => (chip.x === null ? null : `${chip.x}, ${chip.y ?? "–"}`)],
    ["Site", (chip) => chip.site],
    ["Decision", decision],
    ["Reason", (chip) => (metLimits(chip) ? "within limits" : words(chip.reason))],
    ["Rule", (chip) => chip.rule],
    ["Failed test", failed, "name"],
    ["P(good)", chance],
    ["Outcome", (chip) => chip.outcome],
    ["Scores", fewScores, "name"],
    ["Model", (chip) => (isOwn(chip) ? null : `${chip.model} ${chip.version}`)],
  ];
}

const row = (chip, columns) =>
  html(
    "tr",
    { "data-key": chip.cursor, onclick: () => setView({ record: chip.cursor }) },
    ...columns.map(([, contentOf, kind]) => cell(contentOf(chip) ?? "–", kind)),
  );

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
  const typed = Object.fromEntries(FIELDS.map((field) => [field, form[field].value.trim()]));
  setView({ ...typed, model: await modelOf(typed.lot) });
};
form.decision.onchange = () => form.requestSubmit();

finder.onsubmit = (event) => {
  event.preventDefault();
  goTo({ page: "decisions", chip_id: finder.chip_id.value.trim() });
  finder.reset();
};

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input, select")) return;
  event.preventDefault();
  finder.chip_id.focus();
});

byId("older").onclick = () => {
  wanted += MORE_ROWS;
  table.reload();
};

setOptions(
  form.decision,
  [...Object.entries(DECISIONS), ...REASONS.split(" ").map((reason) => [reason, words(reason)])],
  "",
);
onViewChange(() => FIELDS.forEach((field) => (form[field].value = view[field])));
