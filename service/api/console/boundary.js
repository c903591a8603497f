// The decision boundary: which two tests it spans, and where the others are held.

import { call, callInTurn } from "./api.js";
import { redraw } from "./boundary-plot.js";
import { byId, setOptions } from "./dom.js";
import { panel } from "./panel.js";
import { setView, view } from "./view.js";

const RESOLUTION = 130;
const RECENT_CHIPS = 120;
const MARGIN = 0.08; // of a test's range in training, on each side
const [xAxis, yAxis] = [byId("x-axis"), byId("y-axis")];
let axesShown = [];
let lastTrial = {};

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
function heldScores(model) {
  const axes = chosenAxes(model);
  const differs = (test) => Number.isFinite(lastTrial[test]) && lastTrial[test] !== model.typical[test];
  const tests = model.fitted_tests.filter((test) => !axes.includes(test) && differs(test));
  return tests.map((test) => `${test}:${lastTrial[test]}`);
}

function axisParameters(axis, test, model) {
  if (!test) return {};
  const { min, max } = model.profile(test);
  const margin = (max - min) * MARGIN || 1;
  return { [axis]: test, [`${axis}_min`]: min - margin, [`${axis}_max`]: max + margin };
}

const plane = panel({
  followsLog: false,
  question: (model) => [chosenAxes(model), heldScores(model)],
  load: ifFitted((model, signal) => {
    const [x, y] = chosenAxes(model);
    const axes = { ...axisParameters("x", x, model), ...axisParameters("y", y, model) };
    const query = { ...chosen(model), ...axes, resolution: RESOLUTION, fixed: heldScores(model) };
    return call("boundary", query, { signal });
  }),
  show(grid, model, problem) {
    const [x, y] = (axesShown = chosenAxes(model));
    const options = axisTests(model).map((test) => [test, model.label(test)]);
    setOptions(xAxis, options, x);
    setOptions(yAxis, options, y);
    yAxis.parentElement.hidden = !y;
    byId("boundary-card").hidden = model.isLimitsOnly;
    // A chip's verdict rests on all its fitted scores, and would contradict a slice that has others.
    const isSlice = model.fitted_tests.some((test) => test !== x && test !== y);
    byId("boundary-note").textContent = problem ?? note(model, isSlice);
    redraw({ model, grid, isSlice });
  },
});

function note(model, isSlice) {
  if (isSlice) return "The other fitted tests are held at the trial's scores.";
  return model.known_tests.length > 2 ? "A chip inside the boundary may still fail another test." : "";
}

panel({
  followsLog: false,
  load: ifFitted((model, signal) => call("model/sample", chosen(model), { signal })),
  show: (sample) => redraw({ sample }),
});

panel({
  question: () => [view.lot, view.wafer],
  load: ifFitted(({ model }, signal) =>
    callInTurn("decisions", { model, lot: view.lot, wafer: view.wafer, limit: RECENT_CHIPS }, { signal }),
  ),
  show: (page) => redraw({ recent: page?.decisions ?? [] }),
});

// Null takes the trial's mark away, and leaves the plane where it is.
export function showTrial(scores) {
  redraw({ trial: scores });
  lastTrial = scores ?? lastTrial;
  plane.update();
}

// Choosing the other axis's test swaps the two.
function chooseAxes() {
  const [x, y] = axesShown;
  setView(xAxis.value === yAxis.value ? { x: y, y: x } : { x: xAxis.value, y: yAxis.value });
}
xAxis.onchange = yAxis.onchange = chooseAxes;
