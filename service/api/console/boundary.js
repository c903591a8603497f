// The decision boundary, with training chips, recent chips and the trial on it.

import { call, callInTurn } from "./api.js";
import { byId, html, setOptions, svg } from "./dom.js";
import { panel } from "./panel.js";
import { frame, legendEntry, mark, onResize, roundTicks, swatch } from "./plot.js";
import { words } from "./text.js";
import { setView, view } from "./view.js";

const RESOLUTION = 130;
const RECENT_CHIPS = 120;
const MARGIN = 0.08; // of a test's range in training, on each side
const plot = byId("boundary");
const [xAxis, yAxis] = [byId("x-axis"), byId("y-axis")];
const shown = { model: null, grid: null, sample: null, recent: [], trial: null, held: {} };

// A model that is only its limits has no boundary to draw, and so asks for nothing.
const ifFitted = (load) => async (model, signal) => (model.isLimitsOnly ? null : load(model, signal));
const chosen = ({ model, version }) => ({ model, version });

// The fitted tests come first, and where there is a choice, those that add most to the fit.
function axisTests({ fitted_tests: fitted, tests, profile }) {
  const gain = (test) => (fitted.length > 2 && profile(test).gain) || 0;
  return [...new Set([...fitted.toSorted((a, b) => gain(b) - gain(a)), ...tests])];
}

function chosenAxes(model) {
  const tests = axisTests(model);
  const x = tests.includes(view.x) ? view.x : tests[0];
  return [x, tests.includes(view.y) && view.y !== x ? view.y : tests.find((test) => test !== x)];
}

// The plane passes through the last trial, in the fitted tests; the server holds the rest as typical.
const heldScores = (model, axes = chosenAxes(model)) =>
  model.fitted_tests
    .filter((test) => !axes.includes(test) && Number.isFinite(shown.held[test]) && shown.held[test] !== model.typical[test])
    .map((test) => `${test}:${shown.held[test]}`);

const plane = panel({
  followsLog: false,
  question: (model) => [chosenAxes(model), heldScores(model)],
  load: ifFitted((model, signal) => {
    const query = { ...chosen(model), resolution: RESOLUTION, fixed: heldScores(model) };
    chosenAxes(model).filter(Boolean).forEach((test, n) => {
      const [axis, { min, max }] = ["xy"[n], model.profile(test)];
      const margin = (max - min) * MARGIN || 1;
      Object.assign(query, { [axis]: test, [`${axis}_min`]: min - margin, [`${axis}_max`]: max + margin });
    });
    return call("boundary", query, { signal });
  }),
  show(grid, model, problem) {
    const [x, y] = chosenAxes(model);
    const options = axisTests(model).map((test) => [test, model.label(test)]);
    setOptions(xAxis, options, x);
    setOptions(yAxis, options, y);
    yAxis.parentElement.hidden = !y;
    byId("boundary-card").hidden = model.isLimitsOnly;
    // A chip's verdict rests on all its fitted scores, and would contradict a slice that has others.
    const isSlice = model.fitted_tests.some((test) => test !== x && test !== y);
    const held = isSlice ? "The other fitted tests are held at the trial's scores." : "";
    byId("boundary-note").textContent = problem ?? held;
    byId("legend").replaceChildren(...legend(isSlice));
    redraw({ model, grid, isSlice, shading: grid && shade(grid) });
  },
});

panel({
  followsLog: false,
  load: ifFitted((model, signal) => call("model/sample", chosen(model), { signal })),
  show: (sample) => redraw({ sample }),
});

panel({
  question: () => [view.lot, view.wafer],
  load: ifFitted(({ model }, signal) => callInTurn("decisions", { model, lot: view.lot, wafer: view.wafer, limit: RECENT_CHIPS }, { signal })),
  show: (page) => redraw({ recent: page?.decisions ?? [] }),
});

// Null takes the trial's mark away, and leaves the plane where it is.
export function showTrial(scores) {
  redraw({ trial: scores, held: scores ?? shown.held });
  if (scores) plane.update();
}

export function onPick(pick) {
  plot.onclick = (event) => {
    if (!shown.grid) return;
    const { grid, axes } = shown;
    const values = axes.valuesAt(event);
    const picked = ["x", "y"].filter((axis) => grid[axis].test).map((axis, n) => {
      const decimals = 3 - Math.floor(Math.log10(axes[axis].high - axes[axis].low));
      return [grid[axis].test, Number(values[n].toFixed(Math.min(Math.max(decimals, 0), 100)))];
    });
    pick(Object.fromEntries(picked));
  };
}

function shade({ probability, accept, x, y }) {
  const canvas = html("canvas", { width: x.values.length, height: y.values.length });
  const image = new ImageData(canvas.width, canvas.height);
  probability.forEach((row, j) =>
    row.forEach((p, i) => {
      if (p === null) return;
      const [colour, strength] = accept[j][i] ? [[160, 226, 214], p] : [[252, 226, 210], 1 - p];
      const mixed = colour.map((channel) => 255 - (255 - channel) * (0.35 + 0.65 * strength ** 2));
      image.data.set([...mixed, 255], 4 * ((canvas.height - 1 - j) * canvas.width + i));
    }),
  );
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas.toDataURL();
}

function redraw(changes) {
  const { model, sample, grid, recent, trial, isSlice } = Object.assign(shown, changes);
  if (!grid || !plot.clientWidth) return plot.replaceChildren();
  const range = ({ test, values }) => (test ? [values[0], values.at(-1)] : [0, 1]);
  const axes = (shown.axes = frame(plot, range(grid.x), range(grid.y)));
  const { box, x, y } = axes;

  // Chips beyond the plot are held at its edge. With one test, height only spreads them out.
  const place = (kind, score, spread, title) => {
    const point = [score(grid.x.test), grid.y.test ? score(grid.y.test) : spread];
    const held = (scale, value) => scale(Math.min(Math.max(value, scale.low), scale.high));
    return point.every(Number.isFinite) ? [mark(kind, held(x, point[0]), held(y, point[1]), title)] : [];
  };
  const spread = (n) => 0.05 + 0.9 * ((n * 0.618034) % 1);
  const edges = grid.y.test ? grid.contours : edgesAlongX(grid);

  plot.replaceChildren(
    svg("rect", { ...box, fill: "url(#hatch)" }),
    svg("image", { ...box, href: shown.shading, preserveAspectRatio: "none" }),
    ...axes.labels(roundTicks(x, box.width / 80), grid.y.test ? roundTicks(y, 7) : []),
    axes.xTitle(model.labelWithUnit(grid.x.test)),
    grid.y.test ? axes.yTitle(model.labelWithUnit(grid.y.test)) : "",
    ...(sample?.scores ?? []).flatMap((scores, n) =>
      place(isSlice ? "trained" : `trained-${sample.good[n] ? "good" : "bad"}`, (test) => scores[model.tests.indexOf(test)], spread(n)),
    ),
    ...edges.map((points) => svg("polyline", { class: "contour", points: axes.line(points) })),
    ...(isSlice ? [] : recent).flatMap((chip, n) =>
      place(`${chip.decision}ed`, (test) => chip.scores[test], spread(n), `${chip.chip_id ?? "no id"}: ${words(chip.reason)}`),
    ),
    ...place("trial", (test) => trial?.[test], 0.5),
  );
}

const edgesAlongX = ({ accept: [row], x }) =>
  x.values.filter((_, i) => i > 0 && row[i] !== row[i - 1]).map((value) => [[value, 0], [value, 1]]);

function legend(isSlice) {
  const hatch = svg(
    "pattern",
    { id: "hatch", width: 6, height: 6, patternUnits: "userSpaceOnUse", patternTransform: "rotate(45)" },
    svg("path", { class: "hatch", d: "M3 0v6" }),
  );
  const chips = isSlice
    ? { trained: "training chips, whatever their other scores" }
    : { "trained-good": "good in training", "trained-bad": "bad in training", accepted: "accepted lately", rejected: "rejected lately" };
  return [
    ...Object.entries({ ...chips, trial: "trial" }).map(([kind, text]) => legendEntry(text, mark(kind, 9, 9))),
    legendEntry("boundary", svg("path", { class: "contour", d: "M1 9h15" })),
    legendEntry("out of spec or range", hatch, swatch({ fill: "url(#hatch)" })),
  ];
}

// Choosing the other axis's test swaps the two.
function chooseAxes() {
  const [x, y] = chosenAxes(shown.model);
  setView(xAxis.value === yAxis.value ? { x: y, y: x } : { x: xAxis.value, y: yAxis.value });
}
xAxis.onchange = yAxis.onchange = chooseAxes;
onResize(plot, () => redraw());
