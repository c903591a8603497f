// A die that the wafer step rejected, beside its wafer and its neighbours.

import { colouring } from "./colours.js";
import { fateOf, isAccepted } from "./dies.js";
import { facts, html, svg } from "./dom.js";
import { legendEntry, roundTicks, scale } from "./plot.js";
import { counted, digitsApart, scoreText } from "./text.js";

const [WIDTH, HEIGHT, BASE] = [340, 140, 120];
const BINS = 48;
const REACH = 3; // in dies, as far as the wafer step looks for neighbours
const STEP = 20;

// `map` is its wafer, with the scores on the test to blame, if it has a place.
export function comparison(chip, model, map) {
  if (!chip.why || chip.rule === "inked") return [];
  const { test, score, wafer_median: wafer, neighbours_median: neighbours } = chip.why;
  const die = map?.dies.find(({ x, y }) => x === chip.x && y === chip.y);
  const levels = [
    ["own", "This die", score],
    ["wafer", chip.wafer || chip.x !== null ? "Wafer's median" : "Lot's median", wafer],
    ["neighbours", "Neighbours' median", neighbours],
  ].filter(([, , value]) => test && value !== null);
  const digits = levels.length && digitsApart(score, [wafer, neighbours], 4);
  const key = (kind, name) =>
    html(
      "ul",
      { class: "legend" },
      legendEntry(name, svg("path", { class: `median ${kind}`, d: "M9 2v14" })),
    );
  const figures = [
    levels.length && die && distribution(map.dies, levels),
    die && around(die, map.dies, test, model),
  ];
  return [
    ...(levels.length
      ? [
          html("h2", {}, model.label(test)),
          facts(
            levels.map(([kind, name, value]) => [
              key(kind, name),
              scoreText(value, model.unit(test), digits),
            ]),
          ),
        ]
      : []),
    html("div", { class: "why" }, ...figures.filter(Boolean)),
  ];
}

const figure = (drawing, caption) =>
  html("figure", {}, drawing, html("figcaption", { class: "hint" }, caption));

function distribution(dies, levels) {
  const scores = dies.filter((die) => isAccepted(die) && die.score !== null).map((die) => die.score);
  const all = Float64Array.from([...scores, ...levels.map(([, , value]) => value)]).sort();
  const margin = (all.at(-1) - all[0]) / 25 || 1;
  const x = scale(all[0] - margin, all.at(-1) + margin, 0, WIDTH);
  const counts = new Array(BINS).fill(0);
  for (const score of scores) counts[Math.floor((BINS * x(score)) / WIDTH)]++;
  const [most, width] = [Math.max(...counts, 1), WIDTH / BINS];
  const bars = counts.map((chips, n) => {
    const height = chips && Math.max(2, ((BASE - 8) * chips) / most);
    return svg("rect", { class: "count good", x: n * width, y: BASE - height, width: width - 1, height });
  });
  const drawing = svg(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": "Its score among its wafer's" },
    ...bars,
    svg("path", { class: "frame", d: `M0 ${BASE}h${WIDTH}` }),
    ...roundTicks(x, 4).map(([value, text]) =>
      svg("text", { x: x(value), y: BASE + 15, "text-anchor": "middle" }, text),
    ),
    ...levels.map(([kind, , value]) => svg("path", { class: `median ${kind}`, d: `M${x(value)} 0V${BASE}` })),
  );
  return figure(drawing, `Among the wafer's ${counted(scores.length, "accepted die")}`);
}

function around(own, dies, test, model) {
  const place = (die) => ({
    x: (die.across - own.across + REACH) * STEP,
    y: (die.down - own.down + REACH) * STEP,
  });
  const near = dies.filter(
    (die) => Math.max(Math.abs(die.across - own.across), Math.abs(die.down - own.down)) <= REACH,
  );
  const { colourOf } = colouring(test ? "score" : "", dies, model);
  const size = { width: STEP - 1, height: STEP - 1 };
  const title = (die) =>
    `x ${die.x}, y ${die.y}: ${test ? scoreText(die.score, model.unit(test)) : fateOf(die)}`;
  const side = (2 * REACH + 1) * STEP;
  const drawing = svg(
    "svg",
    { class: "around", viewBox: `0 0 ${side} ${side}`, role: "img", "aria-label": "The dies around it" },
    ...near.map((die) =>
      svg("rect", { ...place(die), ...size, fill: colourOf(die) }, svg("title", {}, title(die))),
    ),
    svg("rect", { class: "median own", fill: "none", ...place(own), ...size }),
  );
  return figure(drawing, test ? "Around it; yellow is high" : "Around it; green passed");
}
