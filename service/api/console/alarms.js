// One banner for all alarms: the line's, whatever is chosen, and then those of the chosen lot or wafer.

import { callInTurn } from "./api.js";
import { byId, fill, html } from "./dom.js";
import { panel } from "./panel.js";
import { counted, lotAndWafer } from "./text.js";
import { lineChips, span, view } from "./view.js";

const alarms = { line: [], chosen: [] };
const isNarrowed = () => Boolean(view.lot || view.wafer);

panel({
  question: span,
  load: (_, signal) => callInTurn("summary", lineChips(), { signal }),
  show(summary, model) {
    alarms.line = messages(summary, model);
    showAlarms();
  },
});

export function showChosenAlarms(summary, model) {
  alarms.chosen = isNarrowed() ? messages(summary, model) : [];
  showAlarms();
}

const messages = (summary, model) =>
  (summary?.alarms ?? []).map(({ test, message }) =>
    test && message.startsWith(`${test} has`) ? model.label(test) + message.slice(test.length) : message,
  );

function showAlarms() {
  const ofChosen = alarms.chosen.filter((text) => !alarms.line.includes(text));
  const [first, ...others] = [...alarms.line, ...ofChosen.map((text) => `In ${lotAndWafer(view)}: ${text}`)];
  byId("alarms").hidden = !first;
  fill(byId("first-alarm"), first ? [html("b", {}, "⚠ Alarm: "), new Text(first)] : []);
  byId("more-alarms").hidden = !others.length;
  byId("alarm-count").textContent = others.length ? counted(others.length, "more alarm") : "";
  fill(
    byId("other-alarms"),
    others.map((text) => html("li", {}, text)),
  );
}
