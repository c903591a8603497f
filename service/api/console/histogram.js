// One test's scores on the chosen chips, above those of training, with its limits and Cpk.

import { callInTurn } from "./api.js";
import { byId, say, svg } from "./dom.js";
import { panel } from "./panel.js";
import { frame, legendEntry, onResize, roundTicks, swatch } from "./plot.js";
import { chosenTest, cpkHere, onCpk, trainedCpk } from "./tests.js";
import { count, counted, cpkText, rounded, total } from "./text.js";
import { chosenChips, scope, setView } from "./view.js";

const LEAST_BAR = 3; // pixels, so that one failure in thousands can be seen
const TALLEST = 0.8; // of a half, which leaves room for its caption
const END_BIN = 1 / 30; // of the axis: the width of the bins for all lower and all higher scores
const MOST_SHARED = 4; // times the narrower half's range: on a longer axis its bars would be slivers
const plot = byId("histogram");
let shown = null;

panel({
  pages: ["lot", "line"],
  question: (model) => [scope(), chosenTest(model)],
  load: (model, signal) => callInTurn("histogram", { ...chosenChips(), test: chosenTest(model) }, { signal }),
  show(histogram, model, note) {
    const test = chosenTest(model);
    shown = histogram && { ...histogram, test, profile: model.profile(test) };
    say("histogram-title", model.labelWithUnit(test));
    const apart = "These chips lie far from training's, so each half has an axis of its own.";
    say("histogram-note", note ?? (sharedRange(histogram) ? "" : apart));
    draw();
  },
});

export function openTest(test) {
  setView({ test });
  plot.scrollIntoView({ behavior: "smooth", block: "nearest" });
}

function sharedRange(trained) {
  const line = trained.shifted ?? trained;
  const [low, high] = [Math.min(line.low, trained.low), Math.max(line.high, trained.high)];
  const narrower = Math.min(line.high - line.low, trained.high - trained.low);
  return high - low <= MOST_SHARED * narrower ? { low, high } : null;
}

function draw() {
  if (!shown || !plot.clientWidth) return plot.replaceChildren();
  const { test, profile, unmeasured } = shown;
  const [line, shared, middle] = [shown.shifted ?? shown, sharedRange(shown), plot.clientHeight / 2];
  const unread = unmeasured ? `, ${count(unmeasured)} with no reading` : "";
  const cpk = (text) => (text === "–" ? "" : ` · Cpk ${text}`);
  plot.replaceChildren(
    ...half(
      line,
      ["rejected", "accepted"],
      shared ?? line,
      { top: 18, bottom: middle + 20 },
      (chips) => `Here: ${chips}${unread}${cpk(cpkText(cpkHere(test)))}`,
    ),
    ...half(
      shown,
      ["bad", "good"],
      shared ?? shown,
      { top: middle + 18, bottom: 20 },
      (chips) => `Training: ${chips}${cpk(trainedCpk(profile))}`,
    ),
  );
}

// `counts` has a list for each of the `kinds`, in bins from its `low` to its `high`.
function half(counts, kinds, { low, high }, margins, caption) {
  const limits = [
    ["low", shown.profile.low_limit],
    ["high", shown.profile.high_limit],
  ].filter(([, value]) => value !== null);

  // A limit far from the scores would squeeze them into a sliver, so it is named at the edge.
  const near = limits
    .map(([, value]) => value)
    .filter((value) => value >= 2 * low - high && value <= 2 * high - low);
  const [from, to] = [Math.min(low, ...near), Math.max(high, ...near)];
  const end = END_BIN * (to - from);
  const { box, x, y, labels, line } = frame(plot, [from - 2 * end, to + 2 * end], [0, 1], {
    left: 8,
    ...margins,
  });

  const bins = counts[kinds[0]].length - 2;
  const edge = (n) => counts.low + ((counts.high - counts.low) * n) / bins;
  function bin(n) {
    if (n === 0) return [x.low, x.low + end, `below ${rounded(counts.low)}`];
    if (n > bins) return [x.high - end, x.high, `above ${rounded(counts.high)}`];
    return [edge(n - 1), edge(n), `${rounded(edge(n - 1))} to ${rounded(edge(n))}`];
  }

  const sums = counts[kinds[0]].map((_, n) => total(kinds, (kind) => counts[kind][n]));
  const bars = sums.flatMap((_, n) => {
    const [left, right, range] = bin(n);
    let top = y(0);
    return kinds
      .filter((kind) => counts[kind][n])
      .map((kind) => {
        const height = Math.max(LEAST_BAR, (TALLEST * box.height * counts[kind][n]) / Math.max(...sums));
        const place = { x: x(left), y: (top -= height), width: Math.max(1, x(right) - x(left) - 1), height };
        const title = svg("title", {}, `${range}: ${count(counts[kind][n])} ${kind}`);
        return svg("rect", { class: `count ${kind}`, ...place }, title);
      });
  });

  // Two limits beyond one edge share a label.
  const name = ([side, value]) => `${side} limit ${rounded(value)}`;
  const label = (text, at, anchor) =>
    svg("text", { class: "limit-name", x: x(at), y: box.y - 5, "text-anchor": anchor }, text);
  const [below, above] = [limits.filter(([, at]) => at < from), limits.filter(([, at]) => at > to)];
  const drawn = limits.filter(([, at]) => near.includes(at));
  const anchor = ([side, at]) => {
    const share = (at - from) / (to - from);
    return share < 0.25 || (share <= 0.75 && side === "high") ? "start" : "end";
  };
  return [
    ...labels(roundTicks({ low: from, high: to }, box.width / 90), []),
    ...drawn.map(([, at]) =>
      svg("polyline", {
        class: "limit",
        points: line([
          [at, 0],
          [at, 1],
        ]),
      }),
    ),
    ...drawn.map((limit) => label(name(limit), limit[1], anchor(limit))),
    below.length ? label(`← ${below.map(name).join(", ")}`, x.low, "start") : "",
    above.length ? label(`${above.map(name).join(", ")} →`, x.high, "end") : "",
    ...bars,
    svg(
      "text",
      { class: "title caption", x: box.x + 8, y: box.y + 16 },
      caption(counted(total(sums), "chip")),
    ),
  ];
}

byId("histogram-legend").prepend(
  ...["accepted", "rejected", "good", "bad"].map((kind) =>
    legendEntry(kind, swatch({ class: `count ${kind}` })),
  ),
);
onResize(plot, draw);
onCpk(draw);
