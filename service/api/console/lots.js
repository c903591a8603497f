// Choosing the chips: a lot and a wafer, or else the newest so many.

import { callInTurn } from "./api.js";
import { byId, setOptions } from "./dom.js";
import { panel } from "./panel.js";
import { chosenChips, onViewChange, setView, span, view } from "./view.js";
import { showGroups } from "./yield.js";

const [lots, wafers, spans] = [byId("lot"), byId("wafer"), byId("span")];
const found = { lots: [], lot: null, wafers: [] };

// Wafers are numbered afresh in each lot, so they are compared within one: the chosen, or the newest.
panel({
  question: () => [view.lot, span()],
  async load({ model }, signal) {
    const lot = view.lot || (await callInTurn("decisions", { model, limit: 1 }, { signal })).decisions[0]?.lot;
    const chips = lot ? { model, lot } : { ...chosenChips(), wafer: null };
    const { groups } = await callInTurn("summary", { ...chips, by: "wafer" }, { signal });
    return { lot: lot ?? null, wafers: groups.filter((group) => group.wafer && (lot || !group.lot)) };
  },
  show: (answer) => showChoices(answer ?? { lot: null, wafers: [] }),
});

panel({
  load: ({ model }, signal) => callInTurn("lots", { model }, { signal }),
  show: (answer) => showChoices(answer ?? { lots: [] }),
});

const chooseWafer = (wafer) => setView({ lot: found.lot ?? view.lot, wafer, chip_id: "" });

function showChoices(changes) {
  Object.assign(found, changes);
  const options = (names, chosen) => [...new Set([...names, chosen])].filter(Boolean).map((name) => [name, name]);
  const waferOptions = options(found.wafers.map((group) => group.wafer), view.wafer);
  setOptions(lots, [["", "All lots"], ...options(found.lots, view.lot)], view.lot);
  setOptions(wafers, [["", "All wafers"], ...waferOptions.map(([name]) => [name, `Wafer ${name}`])], view.wafer);
  lots.hidden = lots.length === 1;
  wafers.hidden = wafers.length === 1;
  spans.hidden = Boolean(view.lot);
  spans.value = span();
  byId("by-wafer-lot").textContent = found.lot ? `lot ${found.lot}` : "";
  showGroups("wafer", found.wafers, chooseWafer);
}

lots.onchange = () => setView({ lot: lots.value, wafer: "", chip_id: "" });
wafers.onchange = () => chooseWafer(wafers.value);
spans.onchange = () => setView({ span: spans.value });
onViewChange(showChoices);
