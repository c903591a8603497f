// The summary of the chosen chips, which fills several cards.

import { showChosenAlarms } from "./alarms.js";
import { callInTurn } from "./api.js";
import { byId, fill, setOptions } from "./dom.js";
import { showChosenOutcomes } from "./outcomes.js";
import { panel } from "./panel.js";
import { showRejects } from "./rejects.js";
import { SPANS, chosenChips, linkTo, scope, setView, view } from "./view.js";
import { showYield } from "./yield.js";

panel({
  pages: ["lot", "line"],
  question: scope,
  load: (_, signal) => callInTurn("summary", { ...chosenChips(), by: "site" }, { signal }),
  show(summary, model, note) {
    const spans = Object.entries(SPANS).map(([span, text]) => [span, text.replace("the", "The")]);
    setOptions(byId("span"), spans, view.span);
    document.querySelectorAll(".scope").forEach((label) => fill(label, [scope()]));
    const { lot, wafer } = view;
    fill(byId("to-decisions"), [linkTo({ page: "decisions", lot, wafer }, {}, "List the decisions")]);
    showYield(summary, note);
    showRejects(summary, model);
    showChosenOutcomes(summary, model, note);
    showChosenAlarms((lot || view.span ? summary?.alarms : null) ?? []);
  },
});

byId("span").onchange = (event) => setView({ span: event.target.value });
