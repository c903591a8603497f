// One test's scores on the line, above those of training, with its limits.

import { callInTurn } from "./api.js";
import { byId, svg } from "./dom.js";
import { panel } from "./panel.js";
import { frame, legendEntry, onResize, roundTicks, swatch } from "./plot.js";
import { chosenTest } from "./tests.js";
import { count, counted, rounded } from "./text.js";
import { choice, chosenChips, setView } from "./view.js";

const LEAST_BAR = 3; // pixels, so that one failure in thousands can be seen
const TALLEST = 0.8; // of a half, which leaves room for its caption
const END_BIN = 1 / 30; // of the axis: the width of the bins for all lower and all higher scores
const plot = byId("histogram");
let shown = null;

panel({
  question: (model) => [choice(), chosenTest(model)],
  load: (model, signal) => callInTurn("histogram", { ...chosenChips(), test: chosenTest(model) }, { signal }),
  show(histogram, model, problem) {
    const test = chosenTest(model);
    shown = histogram && { ...histogram, profile: model.profile(test), unit: model.unit(test) };
    byId("histogram-title").textContent = model.labelWithUnit(test);
    byId("histogram-note").textContent = problem ?? "";
    draw();
  },
});

export function openTest(test) {
  setView({ test });
  plot.scrollIntoView({ behavior: "smooth", block: "nearest" });
}

const total = (counts) => counts.reduce((sum, chips) => sum + chips, 0);

function draw() {
  if (!shown || !plot.clientWidth) return plot.replaceChildren();
  const { low, high, good, bad, accepted, rejected, unmeasured, profile } = shown;
  const bins = good.length - 2;
  const limits = [
    ["low", profile.low_limit],
    ["high", profile.high_limit],
  ].filter(([, value]) => value !== null);

  // A limit far from the scores would squeeze them into a sliver, so it is named at the edge.
  const near = limits
    .map(([, value]) => value)
    .filter((value) => value >= 2 * low - high && value <= 2 * high - low);
  const [from, to] = [Math.min(low, ...near), Math.max(high, ...near)];
  const end = END_BIN * (to - from);
  const { box, x, y, labels, line } = frame(plot, [from - 2 * end, to + 2 * end], [0, 2], {
    left: 8,
    top: 20,
    bottom: 22,
  });

  const edge = (n) => low + ((high - low) * n) / bins;
  function bin(n) {
    if (n === 0) return [x.low, x.low + end, `below ${rounded(low)}`];
    if (n > bins) return [x.high - end, x.high, `above ${rounded(high)}`];
    return [edge(n - 1), edge(n), `${rounded(edge(n - 1))} to ${rounded(edge(n))}`];
  }

  function half(base, caption, ...series) {
    const most = Math.max(...good.map((_, n) => total(series.map(([, counts]) => counts[n]))));
    const bars = good.flatMap((_, n) => {
      const [left, right, range] = bin(n);
      let top = y(base);
      return series
        .filter(([, counts]) => counts[n])
        .map(([kind, counts]) => {
          const height = Math.max(LEAST_BAR, (TALLEST * box.height * counts[n]) / most / 2);
          const place = {
            x: x(left),
            y: (top -= height),
            width: Math.max(1, x(right) - x(left) - 1),
            height,
          };
          return svg(
            "rect",
            { class: `count ${kind}`, ...place },
            svg("title", {}, `${range}: ${count(counts[n])} ${kind}`),
          );
        });
    });
    const chips = counted(total(series.flatMap(([, counts]) => counts)), "chip");
    return [
      ...bars,
      svg("text", { class: "title caption", x: box.x + 8, y: y(base + 1) + 16 }, caption(chips)),
    ];
  }

  function limit([side, value]) {
    const isLeft = value < (from + to) / 2;
    const text = `${side} limit ${rounded(value)}`;
    if (!near.includes(value)) {
      const place = { x: x(isLeft ? x.low : x.high), y: box.y - 6, "text-anchor": isLeft ? "start" : "end" };
      return [svg("text", { class: "limit-name", ...place }, isLeft ? `← ${text}` : `${text} →`)];
    }
    return [
      svg("polyline", {
        class: "limit",
        points: line([
          [value, 0],
          [value, 2],
        ]),
      }),
      svg(
        "text",
        { class: "limit-name", x: x(value), y: box.y - 6, "text-anchor": isLeft ? "start" : "end" },
        text,
      ),
    ];
  }

  const unread = unmeasured ? `, and ${count(unmeasured)} with no reading` : "";
  plot.replaceChildren(
    ...labels(roundTicks({ low: from, high: to }, box.width / 90), []),
    svg("polyline", {
      class: "frame",
      points: line([
        [x.low, 1],
        [x.high, 1],
      ]),
    }),
    ...limits.flatMap(limit),
    ...half(1, (chips) => `The line: ${chips}${unread}`, ["rejected", rejected], ["accepted", accepted]),
    ...half(0, (chips) => `Training: ${chips}`, ["bad", bad], ["good", good]),
  );
}

byId("histogram-legend").prepend(
  ...["accepted", "rejected", "good", "bad"].map((kind) =>
    legendEntry(kind, swatch({ class: `count ${kind}` })),
  ),
);
onResize(plot, draw);
