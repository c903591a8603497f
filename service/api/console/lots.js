// Choosing the chips: a lot and a wafer, or else the newest so many.

import { callInTurn } from "./api.js";
import { byId, setOptions } from "./dom.js";
import { panel } from "./panel.js";
import { chosenChips, onViewChange, setView, span, view } from "./view.js";
import { showGroups } from "./yield.js";

const [lots, wafers, spans] = [byId("lot"), byId("wafer"), byId("span")];
const NOTHING = { lots: [], lot: null, wafers: [] };
let found = NOTHING;

// Wafers are numbered afresh in each lot, so they are compared within one: the chosen, or the newest.
panel({
  question: () => [view.lot, span()],
  async load({ model }, signal) {
    const recent = await callInTurn("lots", { model }, { signal });
    const lot = view.lot || recent.lots[0];
    const chips = lot ? { model, lot } : { ...chosenChips(), wafer: null };
    const { groups } = await callInTurn("summary", { ...chips, by: "wafer" }, { signal });
    return { ...recent, lot, wafers: groups.filter((group) => group.wafer) };
  },
  show(answer) {
    found = answer ?? NOTHING;
    showChoices();
  },
});

const chooseWafer = (wafer) => setView({ lot: found.lot ?? view.lot, wafer, chip_id: "" });

function showChoices() {
  const options = (noun, names) =>
    [...new Set(names)].filter(Boolean).map((name) => [name, `${noun} ${name}`]);
  const waferNames = found.wafers.map((group) => group.wafer);
  setOptions(lots, [["", "All lots"], ...options("Lot", [...found.lots, view.lot])], view.lot);
  setOptions(wafers, [["", "All wafers"], ...options("Wafer", [...waferNames, view.wafer])], view.wafer);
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
