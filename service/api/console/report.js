// The lot's report, which only a printed page shows. It may go to a customer, so it has no path,
// no account and no other lot.

import { byId, cell, facts, fill, html, table } from "./dom.js";
import { reloadPanels } from "./panel.js";
import { countsOf, mayShip, stateOf } from "./shipping.js";
import { count, counted, dateAndTime, isSameName, percent, total } from "./text.js";
import { view } from "./view.js";

const MOST_INKED = 500; // dies that are named for one disposition
let [wafers, history, asOf] = [null, null, null];

export function reportWafers(next) {
  wafers = next;
  draw();
}

export function reportHistory(next) {
  [history, asOf] = [next, Date.now()];
  draw();
}

// Half a report could pass for a whole one.
function draw() {
  byId("print").disabled = !(wafers?.length && history);
  if (byId("print").disabled) {
    fill(byId("report"), [html("p", {}, "This report is not complete. Print it once the page has loaded.")]);
    return fill(byId("report-end"), []);
  }
  fill(byId("report"), [about(), waferTable()]);
  fill(byId("report-end"), [html("h2", {}, "Holds and dispositions"), decisions()]);
}

const distinct = (texts) => [...new Set(texts.filter(Boolean))].join("; ");

function about() {
  const runs = history.runs.filter(({ state }) => state === "logged");
  const days = runs.flatMap(({ tested }) => (tested ? [dateAndTime(tested).slice(0, 10)] : [])).sort();
  const program = ({ step, program, revision }) =>
    program && `${program}${revision ? ` revision ${revision}` : ""}${step ? `, at step ${step}` : ""}`;
  const shipping = wafers.filter(mayShip);
  const sum = (some, field) => total(some, (entry) => countsOf(entry)[field]);
  const good = counted(sum(shipping, "good"), "good chip");
  const dies = sum(shipping, "dies");
  const some = wafers.every(({ wafer }) => wafer)
    ? `${count(shipping.length)} of ${counted(wafers.length, "wafer")}, with `
    : "";
  return facts([
    ["May ship", some + good],
    ["Their yield", dies > 0 && `${percent(sum(shipping, "good") / dies)} of ${counted(dies, "chip")}`],
    ["Tested", [...new Set([days[0], days.at(-1)])].join(" to ")],
    ["Test programs", distinct(runs.map(program))],
    [
      "Decided by",
      distinct(
        runs.flatMap(({ model, versions }) => versions.map((each) => `model ${model}, version ${each}`)),
      ),
    ],
    [
      "Screened by",
      distinct(history.screenings.map(({ model, version }) => `model ${model}, version ${version}`)),
    ],
    ["As of", `${dateAndTime(asOf)}; all times are ${Intl.DateTimeFormat().resolvedOptions().timeZone}`],
  ]);
}

function waferTable() {
  const cells = (entry) => {
    const { dies, good } = countsOf(entry);
    const figures = mayShip(entry)
      ? [count(dies), count(good), percent(good / dies)]
      : [dies ? count(dies) : "–", "–", "–"];
    return [
      cell(entry.wafer ?? "No wafer", "name"),
      ...figures.map((text) => cell(text, "number")),
      cell(stateOf(entry)),
      html("td", { class: "name" }, ...mapsOf(entry)),
    ];
  };
  const headings = ["Wafer", "Dies", "Good", "Yield", "State", "Map handed out, and its SHA-256"];
  return table(headings, wafers.map(cells));
}

function mapsOf(entry) {
  const isRight = ({ wafer, sha256, recalled }) => isSameName(wafer, entry.wafer) && sha256 && !recalled;
  const names = new Map(history.maps.filter(isRight).map(({ name, sha256 }) => [sha256, name]));
  return [...names].map(([sha256, name]) => html("p", {}, name, html("code", {}, sha256)));
}

function decisions() {
  const fate = ({ release, lapsed }) =>
    release
      ? `Released by disposition ${release}.`
      : lapsed
        ? `No longer true since ${dateAndTime(lapsed)}.`
        : "Not released.";
  const said = ({ by, reason, undone }) =>
    `${by ? `${by}: ` : ""}${reason}${undone ? ` (undone by disposition ${undone})` : ""}`;
  const what = ({ message, dies }) =>
    dies.length && dies.length <= MOST_INKED
      ? `${message.slice(0, message.lastIndexOf(":"))}: ${dies.map(([x, y]) => `(${x}, ${y})`).join(", ")}.`
      : message;
  const rows = [
    ...history.holds.map((hold) => [hold.time, `Hold ${hold.id}. ${hold.message}`, fate(hold)]),
    ...history.dispositions.map((each) => [each.time, `Disposition ${each.id}. ${what(each)}`, said(each)]),
  ].sort(([a], [b]) => new Date(a) - new Date(b));
  if (!rows.length) return html("p", {}, `Lot ${view.lot} has had none.`);
  const cells = ([time, ...texts]) => [cell(dateAndTime(time)), ...texts.map((text) => cell(text, "name"))];
  return table(["Time", "What", "Outcome or reason"], rows.map(cells));
}

byId("print").onclick = () => reloadPanels().then(() => print());
