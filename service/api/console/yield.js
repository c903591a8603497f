// The line's summary: the p-chart, drawn as yield, with rejects, drift and alarms.

import { call } from "./api.js";
import { bar, byId, count, html, percent, signed, svg, words } from "./dom.js";
import { frame, mark, roundTicks } from "./plot.js";

const plot = byId("yield");
let summary = null;
new ResizeObserver(drawChart).observe(plot);

export async function refresh(model, lot) {
  const [kind, amount] = byId("span").value.split("=");
  const span = kind === "last" ? { last: amount } : { since: new Date(Date.now() - amount * 3.6e6).toISOString() };
  byId("span").hidden = Boolean(lot);
  let note;
  try {
    summary = await call("summary", lot ? { lot } : { model: model.model, ...span });
    note = summary.chips
      ? `${percent(summary.yield)} of ${count(summary.chips)} chips${lot ? ` in lot ${lot}` : ""} accepted; ` +
        `training expects ${percent(1 - summary.expected_reject_rate)}. The band is the control limits.`
      : "No chips yet. They appear here as stations send them.";
  } catch (error) {
    [summary, note] = [null, error.message];
  }
  byId("yield-line").textContent = note;
  const { alarms = [], rejects = {}, tests = [], chips } = summary ?? {};
  byId("alarms").replaceChildren(...alarms.map(({ message }) => html("p", {}, html("b", {}, "⚠ Alarm: "), message)));
  const most = Math.max(1, ...Object.values(rejects));
  byId("rejects").replaceChildren(
    ...Object.entries(rejects).flatMap(([reason, n]) => bar(words(reason), n / most, count(n), { kind: "bad" })),
  );
  byId("shifts").replaceChildren(...(chips ? shiftRows(tests) : []));
  drawChart();
}

function shiftRows(tests) {
  const size = (test) => 100 * test.drifted + Math.abs(test.recent_shift ?? 0);
  return [...tests].sort((a, b) => size(b) - size(a)).slice(0, 6).flatMap(({ test, recent_shift: shift, drifted }) =>
    bar(`${drifted ? "⚠ " : ""}${test}`, (shift ?? 0) / 2, shift === null ? "–" : `${signed(shift)} σ`, {
      kind: drifted ? "bad" : "",
      centred: true,
    }),
  );
}

function drawChart() {
  const groups = summary?.chart ?? [];
  if (!groups.length) return plot.replaceChildren();
  const rates = groups.flatMap((group) => [group.reject_rate, group.low_limit, group.high_limit]);
  const range = [Math.max(0, 0.97 - Math.max(...rates)), Math.min(1, 1.03 - Math.min(...rates))];
  const { box, x, y, labels, line } = frame(plot, [-0.5, groups.length - 0.5], range, { left: 44, bottom: 22 });

  const limit = (name) => groups.flatMap((group, n) => [n - 0.5, n + 0.5].map((at) => [at, 1 - group[name]]));
  const spansDays = new Date(summary.end) - new Date(summary.start) > 8.64e7;
  const clock = spansDays ? { month: "short", day: "numeric", hour: "2-digit" } : { timeStyle: "medium" };
  const when = (group) => new Date(group.end).toLocaleString([], { ...clock, hourCycle: "h23" });
  const every = Math.ceil(groups.length / (box.width / 110));
  const expected = 1 - summary.expected_reject_rate;

  plot.replaceChildren(
    svg("polygon", { class: "limits", points: line([...limit("low_limit"), ...limit("high_limit").reverse()]) }),
    ...labels(
      groups.map((group, n) => [n, when(group)]).filter(([n]) => n % every === every >> 1),
      roundTicks(y, 5).map((value) => [value, `${Number((100 * value).toFixed(1))}%`]),
    ),
    svg("polyline", { class: "expected", points: line([[x.low, expected], [x.high, expected]]) }),
    svg("polyline", { class: "trend", points: line(groups.map((group, n) => [n, 1 - group.reject_rate])) }),
    ...groups.map((group, n) => {
      const title = `${when(group)}: ${percent(1 - group.reject_rate)} of ${count(group.chips)} chips`;
      return mark(group.out_of_control ? "rejected" : "accepted", x(n), y(1 - group.reject_rate), title);
    }),
  );
}
