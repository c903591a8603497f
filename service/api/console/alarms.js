// The line's alarms, which are those of /metrics, on every page; and those of the chosen chips.

import { callInTurn } from "./api.js";
import { byId, fill, html } from "./dom.js";
import { showLineOutcomes } from "./outcomes.js";
import { panel } from "./panel.js";
import { counted, dateAndTime } from "./text.js";
import { scope } from "./view.js";

panel({
  load: ({ model }, signal) => callInTurn("alarms", { model }, { signal, goesFirst: true }),
  show(watched, model, note) {
    showAlarms(byId("alarms"), "Alarm on the line", watched?.alarms ?? []);
    showLineOutcomes(watched, model, note);
  },
});

export const showChosenAlarms = (alarms) => showAlarms(byId("chosen-alarms"), `In ${scope()}`, alarms);

function showAlarms(banner, heading, alarms) {
  const [first, ...others] = alarms.map((alarm) => [`${alarm.message}. `, coverage(alarm)]);
  banner.hidden = !first;
  const more = html(
    "details",
    {},
    html("summary", {}, counted(others.length, "more alarm")),
    html("ul", {}, ...others.map((parts) => html("li", {}, ...parts))),
  );
  fill(
    banner,
    first ? [html("p", {}, html("b", {}, `⚠ ${heading}: `), ...first), others.length ? more : ""] : [],
  );
}

function coverage({ chips, since, until }) {
  const [from, to] = [since, until].map((time) => time && dateAndTime(time));
  const when = since ? `, decided ${from}${to === from ? "" : ` to ${to}`}` : " that it decided";
  return html("span", { class: "hint" }, `Covers ${counted(chips, "chip")}${when}.`);
}
