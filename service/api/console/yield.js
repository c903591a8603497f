// Yield by site, and over time: the p-chart, drawn as yield.

import { bar, byId, fill, say, svg } from "./dom.js";
import { LOADING } from "./panel.js";
import { frame, mark, onResize, roundTicks } from "./plot.js";
import { count, counted, percent, total } from "./text.js";
import { scope } from "./view.js";

const DAY_MS = 8.64e7;
const plot = byId("yield");
let summary = null;
onResize(plot, drawChart);

export function showYield(next, note) {
  summary = next;
  say("yield-line", note ?? describe(summary));
  // An empty line has no figures to show, and keeps its cards out of the way of the model's.
  if (note !== LOADING)
    document.querySelectorAll(".needs-chips").forEach((part) => (part.hidden = !summary?.chips));
  showSites(summary?.groups ?? []);
  drawChart();
}

function describe({ chips, accepted, unmeasured, rejects, rules, expected_reject_rate: expected }) {
  if (!chips) return `This model has decided no chips in ${scope()}.`;
  if (unmeasured === chips) return `No score came with the ${counted(chips, "chip")} in ${scope()}.`;
  const screened = total(Object.values(rules));
  const later = [screened && "the screens", rejects.inked && "ink"].filter(Boolean).join(" and ");
  const before = later && `, and ${percent((accepted + screened + rejects.inked) / chips)} before ${later}`;
  // Training's figure leaves out the chips that had no score at all.
  const others = unmeasured ? ` ${count(unmeasured)} of the rejects had no score.` : "";
  const found = `${percent(accepted / chips)} of ${counted(chips, "chip")} in ${scope()} accepted${before}`;
  return `${found}; training expects ${percent(1 - expected)}.${others}`;
}

// Yields differ by little, so each bar is the share that was lost.
function showSites(groups) {
  const sites = groups.filter(({ site }) => site !== null);
  const most = Math.max(...sites.map((group) => 1 - group.yield)) || 1;
  byId("site-card").hidden = sites.length < 2;
  fill(
    byId("by-site"),
    sites.flatMap((group) =>
      bar(group.site, (1 - group.yield) / most, `${percent(group.yield)} of ${count(group.chips)}`),
    ),
  );
}

function drawChart() {
  const groups = summary?.chart ?? [];
  if (!groups.length || !plot.clientWidth) return plot.replaceChildren();
  const rates = groups.flatMap((group) => [group.reject_rate, group.low_limit, group.high_limit]);
  const range = [Math.max(0, 0.97 - Math.max(...rates)), Math.min(1, 1.03 - Math.min(...rates))];
  const { box, x, y, labels, line } = frame(plot, [-0.5, groups.length - 0.5], range, {
    left: 44,
    bottom: 22,
  });

  const limit = (name) => groups.flatMap((group, n) => [n - 0.5, n + 0.5].map((at) => [at, 1 - group[name]]));
  const spansDays = new Date(summary.end) - new Date(summary.start) > DAY_MS;
  const clock = spansDays ? { month: "short", day: "numeric", hour: "2-digit" } : { timeStyle: "medium" };
  const when = (group) => new Date(group.end).toLocaleString([], { ...clock, hourCycle: "h23" });
  const every = Math.ceil(groups.length / (box.width / 110));
  const times = groups.map((group, n) => [n, when(group)]).filter(([n]) => n % every === every >> 1);
  const expected = 1 - summary.expected_reject_rate;

  plot.replaceChildren(
    svg("polygon", {
      class: "limits",
      points: line([...limit("low_limit"), ...limit("high_limit").reverse()]),
    }),
    ...labels(
      times.filter(([, text], n) => text !== times[n - 1]?.[1]),
      roundTicks(y, 5).map(([value]) => [value, `${Number((100 * value).toFixed(1))}%`]),
    ),
    svg("polyline", {
      class: "expected",
      points: line([
        [x.low, expected],
        [x.high, expected],
      ]),
    }),
    svg("polyline", { class: "trend", points: line(groups.map((group, n) => [n, 1 - group.reject_rate])) }),
    ...groups.map((group, n) => {
      const title = `${when(group)}: ${percent(1 - group.reject_rate)} of ${counted(group.chips, "chip")}`;
      return mark(group.out_of_control ? "rejected" : "accepted", x(n), y(1 - group.reject_rate), title);
    }),
  );
}
