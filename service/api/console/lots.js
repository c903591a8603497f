// The list of lots, those that need a person first.

import { call, callInTurn } from "./api.js";
import { askToHold, askToScrap } from "./dispose.js";
import { byId, cell, fill, html, pill, say } from "./dom.js";
import { causeOf, eventsOf } from "./holds.js";
import { panel } from "./panel.js";
import { count, counted, dateAndTime, isSameName, matches, percent, words } from "./text.js";
import { goTo, linkTo, onViewChange, page, setView, view } from "./view.js";

const MOST_CAUSES = 3;
const LOTS_WATCHED = 50; // the newest; each costs the server a summary
const ROUND_MS = 2000; // of such summaries, after which the rest wait for the next refresh
const ALARMS_KEPT_MS = 300_000; // outcomes can raise one with no sign in the lot's counts
const filter = byId("lot-filter");
const alarms = new Map(); // by `basisOf`
let shown = { yields: [], others: [], holds: new Map(), note: "" };

panel({
  pages: ["lots", "lot"],
  async load({ model }, signal) {
    const ask = (path, more) => call(path, { model, ...more }, { signal });
    const [{ yields }, { holds }] = await Promise.all([ask("lots"), ask("holds")]);
    if (!yields.length && !holds.length && !view.page && page() === "lots") await openElsewhere(ask);
    const held = Map.groupBy(holds, (hold) => hold.lot);
    // A held lot may be too old to be listed, or have results only at another step.
    const others = [...held.keys()].filter((lot) => lot && !yields.some((each) => isSameName(each.lot, lot)));
    return { yields, others: others.map((lot) => ({ lot, states: {} })), holds: held };
  },
  show(answer, model, note) {
    shown = { yields: [], others: [], holds: new Map(), ...answer, model, note };
    showLots();
    watch.update();
  },
});

// With nothing to dispose of, the console opens on the line, or on the model if that has no chips.
async function openElsewhere(ask) {
  if ((await ask("files", { unreadable: true, limit: 1 })).files.length) return;
  const { decisions } = await ask("decisions", { limit: 1 });
  setView({ page: decisions.length ? "line" : "model" }, { isDefault: true });
}

const basisOf = ({ lot, chips, accepted, end }) =>
  JSON.stringify([shown.model.version, lot, chips, accepted, end]);

const watch = panel({
  pages: ["lots"],
  question: () => shown.yields.length > 0,
  async load({ model }, signal) {
    for (const [basis, { time }] of alarms) if (Date.now() - time > 2 * ALARMS_KEPT_MS) alarms.delete(basis);
    const [started, timeOf] = [Date.now(), (lot) => alarms.get(basisOf(lot))?.time ?? 0];
    for (const lot of shown.yields.slice(0, LOTS_WATCHED).sort((a, b) => timeOf(a) - timeOf(b))) {
      if (started - timeOf(lot) < ALARMS_KEPT_MS || Date.now() - started > ROUND_MS) break;
      const basis = basisOf(lot);
      const summary = await callInTurn("summary", { model, lot: lot.lot }, { signal });
      alarms.set(basis, { found: summary.alarms, time: Date.now() });
    }
  },
  show: showLots,
});

// What a lot needs a person for, the most urgent first.
function needsOf(lot) {
  const events = eventsOf(shown.holds.get(lot.lot) ?? []);
  const { unscreened = 0 } = lot.states;
  const found = alarms.get(basisOf(lot))?.found ?? [];
  const causes = events.flat().map((hold) => causeOf(hold, shown.model));
  const subjects = found.map(({ test, kind }) => (test ? shown.model.label(test) : words(kind)));
  return [
    events.length && { urgency: 0, text: counted(events.length, "hold"), causes },
    lot.unmapped && { urgency: 1, text: `${count(lot.unmapped)} with no map` },
    unscreened && { urgency: 2, text: `${count(unscreened)} unscreened` },
    found.length && { urgency: 3, text: counted(found.length, "alarm"), causes: subjects },
  ].filter(Boolean);
}

function status(lot) {
  const needs = needsOf(lot);
  const { scrapped, released: mayShip } = lot.states;
  const decided = [
    scrapped && `${count(scrapped)} scrapped`,
    lot.by_release && `${count(lot.by_release)} released`,
  ];
  const causes = [...new Set(needs[0]?.causes)];
  const named = causes.slice(0, MOST_CAUSES).join(", ") + (causes.length > MOST_CAUSES ? " and more" : "");
  const pills = [
    ...needs.map(({ text }) => pill("held", text)),
    ...decided.filter(Boolean).map((text) => pill("plain", text)),
  ];
  if (!pills.length) return cell(mayShip ? "ready" : "–", "none");
  return html("td", {}, ...pills.flatMap((each) => [each, " "]), html("span", { class: "wide name" }, named));
}

const listed = () => [...shown.yields, ...shown.others].filter(({ lot }) => matches(lot, filter.value));

function showLots() {
  const urgencies = new Map(listed().map((lot) => [lot, needsOf(lot)[0]?.urgency ?? Number.MAX_VALUE]));
  const lots = [...urgencies.keys()].sort((a, b) => urgencies.get(a) - urgencies.get(b));
  fill(byId("lots"), lots.map(row));
  const none = filter.value.trim()
    ? "No recent lot matches. Press Enter to open an older one by its whole name."
    : "No datalog or station has named a lot yet. Chips with no lot are under Line and Decisions.";
  const known = shown.yields.filter((lot) => alarms.has(basisOf(lot))).length;
  const isPartial = known < shown.yields.length && page() === "lots";
  const watched = isPartial ? `Alarms were looked for in ${counted(known, "recent lot")}.` : "";
  say("lots-note", shown.note ?? (lots.length ? watched : none));
}

function row(entry) {
  const { lot, end, chips, yield: share, screened } = entry;
  return html(
    "tr",
    { "data-key": lot, "aria-current": String(isSameName(lot, view.lot)), onclick: () => goTo({ lot }) },
    cell(linkTo({ lot }, {}, lot), "name"),
    cell(chips ? dateAndTime(end).slice(0, -3) : "–", "wide roomy"),
    cell(chips ? count(chips) : "–", "number wide"),
    cell(chips ? percent(share) : "–", "number"),
    cell(screened ? percent(screened / chips) : "–", "number wide"),
    status(entry),
  );
}

// A whole name comes first, as that lot may be too old to be listed, and begin a newer one's name.
byId("lot-form").onsubmit = async (event) => {
  event.preventDefault();
  const [lot, lots] = [filter.value.trim(), listed()];
  const isPart =
    lots.length === 1 &&
    (await call("wafers", { model: view.model, lot }).then(
      ({ wafers }) => !wafers.length,
      () => false,
    ));
  goTo({ lot: isPart ? lots[0].lot : lot });
};
filter.oninput = showLots;
onViewChange(showLots);

byId("hold-lot").onclick = () => askToHold({ lot: view.lot });
byId("scrap-lot").onclick = () => askToScrap({ lot: view.lot });
