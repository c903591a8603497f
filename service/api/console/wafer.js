// The map of the chosen wafer, or else of the newest.

import { call, callInTurn } from "./api.js";
import { byDecision, byFailedTest, byScore, isAccepted } from "./colours.js";
import { byId, fill, setOptions, svg } from "./dom.js";
import { panel } from "./panel.js";
import { frame, legendEntry, onResize, roundTicks, swatch } from "./plot.js";
import { showRecord } from "./record.js";
import { chosenTest } from "./tests.js";
import { counted, lotAndWafer, scoreText, verdict, words } from "./text.js";
import { setView, view } from "./view.js";

const MOST_OBLONG = 3; // dies are stretched until the wafer is round, but a few rows are no wafer yet
const MARGIN = { left: 34, top: 6, bottom: 22 };
const GAP_FROM = 5; // pixels: smaller dies touch, or there would be more gap than die
const [plot, colours] = [byId("wafer-map"), byId("colour")];
const pointer = svg("rect", { class: "pointer" });
let shown = null;

const scoredTest = (model) => (view.colour === "score" ? chosenTest(model) : null);

panel({
  question: (model) => [view.lot, view.wafer, view.colour, scoredTest(model)],
  async load(model, signal) {
    const query = { model: model.model, lot: view.lot, wafer: view.wafer, test: scoredTest(model) };
    const { lot, wafer, dies } = await callInTurn("wafer-map", query, { signal });
    const die = (n) => Object.fromEntries(Object.entries(dies).map(([field, values]) => [field, values[n]]));
    return { lot, wafer, dies: dies.x.map((_, n) => die(n)) };
  },
  show(map, model, problem) {
    const ways = [
      ["", "Decision"],
      ["failed_test", "Failed test"],
      ["score", `Score: ${model.labelWithUnit(chosenTest(model))}`],
    ];
    setOptions(colours, ways, view.colour);
    if (map || problem) byId("wafer-card").hidden = map?.dies.length === 0;
    shown = map?.dies.length ? prepare(map, model) : null;
    byId("wafer-name").textContent = shown
      ? [lotAndWafer(map), counted(map.dies.length, "die")].filter(Boolean).join(", ")
      : "";
    byId("die").textContent = problem ?? "Click a die for its record.";
    fill(
      byId("wafer-legend"),
      shown?.legend.map(([text, colour]) => legendEntry(text, swatch({ fill: colour }))) ?? [],
    );
    draw();
  },
});

function prepare({ dies }, model) {
  const colouring = { failed_test: byFailedTest, score: byScore }[view.colour] ?? byDecision;
  return { model, dies, xs: extent(dies, "x"), ys: extent(dies, "y"), ...colouring(dies, model) };
}

// Where only some dies are probed, each is drawn as wide as the usual `step` between them.
function extent(dies, axis) {
  const values = Float64Array.from(new Set(dies.map((die) => die[axis]))).sort();
  const gaps = values
    .subarray(1)
    .map((value, n) => value - values[n])
    .sort();
  const step = gaps[(gaps.length - 1) >> 1] ?? 1;
  const [low, high] = [values[0] - step / 2, values.at(-1) + step / 2];
  return { low, high, step, count: (high - low) / step };
}

function draw() {
  if (!shown || !plot.clientWidth) return plot.replaceChildren();
  const { dies, xs, ys, colourOf } = shown;
  const room = frame(plot, [0, 1], [0, 1], MARGIN).box;
  const side = Math.min(room.width, room.height);
  const width = Math.min(side / xs.count, (MOST_OBLONG * side) / ys.count);
  const height = Math.min(side / ys.count, (MOST_OBLONG * side) / xs.count);
  const around = ({ low, high, step }, steps) => [
    (low + high - steps * step) / 2,
    (low + high + steps * step) / 2,
  ];
  const axes = frame(
    plot,
    around(xs, room.width / width),
    around(ys, room.height / height).reverse(),
    MARGIN,
  );

  const gap = Math.min(width, height) < GAP_FROM ? 0 : 1;
  const size = { width: width - gap, height: height - gap };
  const outline = (die) => ({ x: axes.x(die.x) - width / 2, y: axes.y(die.y) - height / 2, ...size });
  const square = ({ x, y }) => `M${x} ${y}h${size.width}v${size.height}h${-size.width}z`;
  const ticks = (range) => roundTicks(range, 8).filter(([value]) => Number.isInteger(value));
  Object.assign(shown, { axes, outline });

  // One path for each colour, as an element for each die would be slow on a large wafer.
  plot.replaceChildren(
    ...axes.labels(ticks(xs), ticks(ys)),
    ...[...Map.groupBy(dies, colourOf)].map(([colour, some]) =>
      svg("path", { class: "dies", fill: colour, d: some.map((die) => square(outline(die))).join("") }),
    ),
  );
}

// The nearest die, if it is within a step: a finger is wider than most.
function dieAt(event) {
  if (!shown?.axes) return null;
  const { axes, dies, xs, ys } = shown;
  const [x, y] = axes.valuesAt(event);
  const distance = (die) => Math.hypot((die.x - x) / xs.step, (die.y - y) / ys.step);
  const nearest = dies.reduce((best, die) => (distance(die) < distance(best) ? die : best));
  return distance(nearest) <= 1 ? nearest : null;
}

plot.onpointermove = (event) => {
  const die = dieAt(event);
  plot.classList.toggle("over-die", Boolean(die));
  if (!die) return pointer.remove();
  const { model, outline } = shown;
  for (const [name, value] of Object.entries(outline(die))) pointer.setAttribute(name, value);
  if (!pointer.isConnected) plot.append(pointer);
  byId("die").textContent = [
    `x ${die.x}, y ${die.y}`,
    die.chip_id,
    verdict(isAccepted(die) ? "accept" : "reject"),
    scoredTest(model) && scoreText(die.score, model.unit(scoredTest(model))),
    die.failed_test ? model.label(die.failed_test) : !isAccepted(die) && words(die.reason),
  ]
    .filter(Boolean)
    .join(" · ");
};

plot.onclick = (event) => {
  const die = dieAt(event);
  if (die)
    showRecord(
      call("decisions", { cursor: die.cursor, limit: 1 }).then((page) => page.decisions[0]),
      shown.model,
    );
};

colours.onchange = () => setView({ colour: colours.value });
onResize(plot, draw);
