// The decision boundary: which two tests it spans, and where the others are held.

import { call, callInTurn } from "./api.js";
import { redraw } from "./boundary-plot.js";
import { byId, say, setOptions } from "./dom.js";
import { LOADING, panel } from "./panel.js";
import { setView, view } from "./view.js";

const RESOLUTION = 130;
const RECENT_CHIPS = 120;
const MARGIN = 0.08; // of an axis, on each side
const FARTHEST_LIMIT = 30; // times a test's range in training, which would otherwise be a few pixels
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
  const trained = model.profile(test);
  const isNear = (limit) => Math.abs(limit - trained.mean) <= FARTHEST_LIMIT * (trained.max - trained.min);
  const limits = view.zoom ? [] : model.limits[test].filter((limit) => limit !== null && isNear(limit));
  const [min, max] = [Math.min(trained.min, ...limits), Math.max(trained.max, ...limits)];
  const margin = (max - min) * MARGIN || 1;
  return { [axis]: test, [`${axis}_min`]: min - margin, [`${axis}_max`]: max + margin };
}

const plane = panel({
  pages: ["model"],
  followsLog: false,
  question: (model) => [chosenAxes(model), heldScores(model), view.zoom],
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
    byId("to-limits").checked = !view.zoom;
    for (const id of ["boundary", "boundary-choices", "legend"])
      byId(id).toggleAttribute("hidden", model.isLimitsOnly);
    // A chip's verdict rests on all its fitted scores, and would contradict a slice that has others.
    const isSlice = model.fitted_tests.some((test) => test !== x && test !== y);
    say("boundary-note", problem && problem !== LOADING ? problem : note(model, isSlice));
    redraw({ model, grid, isSlice });
  },
});

function note(model, isSlice) {
  if (model.isLimitsOnly)
    return "This model has no boundary, as it fits no test: it decides each chip by the limits alone.";
  const others = isSlice
    ? "The other fitted tests are held at the trial's scores."
    : model.known_tests.length > 2 && "A chip inside the boundary may still fail another test.";
  const chips = isSlice
    ? "a sample of training's"
    : `a sample of training's, and the line's newest ${RECENT_CHIPS}`;
  return `The chips are ${chips}. ${others || ""}`;
}

panel({
  pages: ["model"],
  followsLog: false,
  load: ifFitted((model, signal) => call("model/sample", chosen(model), { signal })),
  show: (sample) => redraw({ sample }),
});

panel({
  pages: ["model"],
  load: ifFitted(({ model }, signal) => callInTurn("decisions", { model, limit: RECENT_CHIPS }, { signal })),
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
byId("to-limits").onchange = (event) => setView({ zoom: event.target.checked ? "" : "training" });
