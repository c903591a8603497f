// The table of decisions: the newest, or those of a chip or a lot.

import { latestOnly } from "./api.js";
import { byId, html, percent, rounded, verdict, words } from "./dom.js";

const PAGE = 12;
const fetchPage = latestOnly();
let next = null;
let onPick;
export let wanted = {};

// The newest decisions refresh by themselves, but not under a reader who has paged on.
export const isPagedOn = () => byId("decisions").childElementCount > PAGE;

export function connect(handlers) {
  onPick = handlers.onPick;
  byId("search").onsubmit = (event) => {
    event.preventDefault();
    wanted = Object.fromEntries([...new FormData(event.target)].filter(([, text]) => text));
    load();
    handlers.onSearch();
  };
  byId("older").onclick = () => load(next);
}

export async function load(cursor = null) {
  let page = { decisions: [] };
  let note = "";
  try {
    page = await fetchPage("decisions", { ...wanted, cursor, limit: cursor ? 100 : PAGE });
    if (!page) return;
    if (!page.decisions.length) note = Object.keys(wanted).length ? "No decision matches." : "No decisions yet.";
  } catch (error) {
    note = error.message;
  }
  byId("decisions")[cursor ? "append" : "replaceChildren"](...page.decisions.map(row));
  byId("search-note").textContent = note;
  byId("older").hidden = !(next = page.next);
}

function row(chip) {
  const scores = Object.entries(chip.scores).map(
    ([test, score]) => `${test} ${Number.isFinite(score) ? rounded(score) : (score ?? "–")}`,
  );
  const cell = (text) => html("td", { title: text }, text);
  const tableRow = html(
    "tr",
    {},
    cell(new Date(chip.time).toLocaleString("sv")), // Swedish writes dates the ISO way
    cell(chip.chip_id ?? "–"),
    cell(chip.lot ?? "–"),
    html("td", {}, html("span", { class: `pill ${chip.decision}` }, verdict(chip.decision))),
    cell(words(chip.reason)),
    cell(chip.probability === null ? "–" : percent(chip.probability)),
    cell(scores.join(" · ")),
    html("td", {}, `${chip.model} `, html("code", {}, chip.version)),
  );
  tableRow.onclick = () => onPick(chip.scores);
  return tableRow;
}
