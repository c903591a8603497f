// The list of lots, with their yield, screen loss and holds.

import { call } from "./api.js";
import { byId, cell, fill, html, pill, say } from "./dom.js";
import { causeOf } from "./holds.js";
import { panel } from "./panel.js";
import { count, counted, dateAndTime, isSameName, matches, percent } from "./text.js";
import { goTo, linkTo, onViewChange, page, setView, view } from "./view.js";

const MOST_CAUSES = 3;
const filter = byId("lot-filter");
let shown = { yields: [], holds: new Map(), note: "" };

panel({
  pages: ["lots", "lot"],
  async load({ model }, signal) {
    const ask = (path, more) => call(path, { model, ...more }, { signal });
    const [{ yields }, { holds }] = await Promise.all([ask("lots"), ask("holds")]);
    if (!yields.length && !holds.length && !view.page && page() === "lots") await openElsewhere(ask);
    return { yields, holds: Map.groupBy(holds, (hold) => hold.lot) };
  },
  show(answer, _, note) {
    shown = { yields: [], holds: new Map(), ...answer, note };
    showLots();
  },
});

// With nothing to dispose of, the console opens on the line, or on the model if that has no chips.
async function openElsewhere(ask) {
  if ((await ask("files", { unreadable: true, limit: 1 })).files.length) return;
  const { decisions } = await ask("decisions", { limit: 1 });
  setView({ page: decisions.length ? "line" : "model" }, { isDefault: true });
}

const listed = () => shown.yields.filter(({ lot }) => matches(lot, filter.value));

function showLots() {
  const lots = listed();
  fill(byId("lots"), lots.map(row));
  const none = filter.value.trim()
    ? "No recent lot matches. Press Enter to open an older one by its whole name."
    : "No datalog or station has named a lot yet. Chips with no lot are under Line and Decisions.";
  say("lots-note", shown.note ?? (lots.length ? "" : none));

  const own = shown.yields.find(({ lot }) => isSameName(lot, view.lot));
  say("lot-name", `Lot ${view.lot}`);
  say("lot-facts", own && describe(own));
}

const describe = (lot) =>
  [
    counted(lot.chips, "chip"),
    `yield ${percent(lot.yield)}`,
    `screen loss ${percent(lot.screened / lot.chips)}`,
    `last decided ${dateAndTime(lot.end)}`,
  ].join(" · ");

function row({ lot, end, chips, yield: share, screened, holds }) {
  const causes = [...new Set(shown.holds.get(lot)?.map(causeOf))];
  const named = causes.slice(0, MOST_CAUSES).join(", ") + (causes.length > MOST_CAUSES ? " and more" : "");
  const held = [pill("held", counted(holds, "hold")), html("span", { class: "wide name" }, ` ${named}`)];
  return html(
    "tr",
    { "data-key": lot, "aria-current": String(isSameName(lot, view.lot)), onclick: () => goTo({ lot }) },
    cell(linkTo({ lot }, {}, lot), "name"),
    cell(dateAndTime(end).slice(0, -3), "wide roomy"),
    cell(count(chips), "number wide"),
    cell(percent(share), "number"),
    cell(screened ? percent(screened / chips) : "–", "number wide"),
    holds ? html("td", {}, ...held) : cell("–", "none"),
  );
}

filter.oninput = showLots;
byId("lot-form").onsubmit = (event) => {
  event.preventDefault();
  const lots = listed();
  goTo({ lot: lots.length === 1 ? lots[0].lot : filter.value.trim() });
};
onViewChange(showLots);
