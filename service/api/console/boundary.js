// The decision boundary, with training chips, recent chips and the trial on it.

import { latestOnly } from "./api.js";
import { byId, html, setOptions, svg, withUnit } from "./dom.js";
import { frame, mark, roundTicks } from "./plot.js";

const plot = byId("boundary");
const [xAxis, yAxis] = [byId("x-axis"), byId("y-axis")];
const fetchGrid = latestOnly();
const shown = { recent: [], trial: {} };

export async function showModel(model, sample) {
  const kept = [xAxis.value, yAxis.value];
  const [x, y] = kept.every((test) => model.tests.includes(test)) ? kept : model.tests;
  setOptions(xAxis, model.tests, x);
  setOptions(yAxis, y ? model.tests : [], y);
  yAxis.parentElement.hidden = !y;
  Object.assign(shown, { model, sample, grid: null, recent: [], trial: {} });
  await loadGrid();
}

export function showRecent(decisions) {
  shown.recent = decisions;
  draw();
}

// With more than two tests, the plane passes through the trial chip.
export async function showTrial(scores) {
  shown.trial = scores;
  if (shown.model.tests.length > 2) await loadGrid();
  else draw();
}

export function connect({ onPick, guarded }) {
  for (const [changed, other] of [[xAxis, yAxis], [yAxis, xAxis]]) {
    changed.onchange = guarded(() => {
      if (changed.value === other.value) {
        other.value = shown.model.tests.find((test) => test !== changed.value);
      }
      return loadGrid();
    });
  }
  plot.onclick = (event) => {
    if (!shown.grid) return;
    const { grid, axes } = shown;
    const corner = plot.getBoundingClientRect();
    const picked = (scale, pixel) => {
      const decimals = 3 - Math.floor(Math.log10(scale.high - scale.low));
      return Number(scale.toValue(pixel).toFixed(Math.min(Math.max(decimals, 0), 100)));
    };
    const scores = { ...grid.fixed, [grid.x.test]: picked(axes.x, event.clientX - corner.left) };
    if (grid.y.test) scores[grid.y.test] = picked(axes.y, event.clientY - corner.top);
    onPick(scores);
  };
  new ResizeObserver(draw).observe(plot);
}

async function loadGrid() {
  const { model, trial } = shown;
  const query = { model: model.model, version: model.version, resolution: 130 };
  for (const [axis, test] of [["x", xAxis.value], ["y", yAxis.value]]) {
    if (!test) continue;
    const { min, max } = model.profiles.find((profile) => profile.name === test);
    const margin = (max - min) * 0.08 || 1;
    Object.assign(query, { [axis]: test, [`${axis}_min`]: min - margin, [`${axis}_max`]: max + margin });
  }
  query.fixed = model.profiles
    .filter(({ name, good_median }) => Number.isFinite(trial[name]) && trial[name] !== good_median)
    .filter(({ name }) => name !== query.x && name !== query.y)
    .map(({ name }) => `${name}:${trial[name]}`);
  const grid = await fetchGrid("boundary", query);
  if (grid && model === shown.model) Object.assign(shown, { grid, shading: shade(grid) });
  draw();
}

function shade({ probability, accept, x, y }) {
  const canvas = html("canvas", { width: x.values.length, height: y.values.length });
  const image = new ImageData(canvas.width, canvas.height);
  probability.forEach((row, j) =>
    row.forEach((p, i) => {
      if (p === null) return;
      const [colour, strength] = accept[j][i] ? [[160, 226, 214], p] : [[252, 226, 210], 1 - p];
      const mixed = colour.map((channel) => 255 - (255 - channel) * (0.15 + 0.85 * strength ** 2));
      image.data.set([...mixed, 255], 4 * ((canvas.height - 1 - j) * canvas.width + i));
    }),
  );
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas.toDataURL();
}

function draw() {
  const { model, sample, grid, recent, trial } = shown;
  if (!grid) return;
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
  const ticks = (scale, wanted) => roundTicks(scale, wanted).map((value) => [value, String(value)]);
  const title = (test, attributes) =>
    svg("text", { class: "title", "text-anchor": "middle", ...attributes }, withUnit(model, test));
  const edges = grid.y.test ? grid.contours : edgesAlongX(grid);

  plot.replaceChildren(
    svg("rect", { ...box, fill: "url(#hatch)" }),
    svg("image", { ...box, href: shown.shading, preserveAspectRatio: "none" }),
    ...axes.labels(ticks(x, box.width / 65), grid.y.test ? ticks(y, 7) : []),
    title(grid.x.test, { x: box.x + box.width / 2, y: box.y + box.height + 36 }),
    grid.y.test ? title(grid.y.test, { transform: `translate(10 ${box.y + box.height / 2}) rotate(-90)` }) : "",
    ...sample.scores.flatMap((scores, n) =>
      place(sample.good[n] ? "trained-good" : "trained-bad", (test) => scores[model.tests.indexOf(test)], spread(n)),
    ),
    ...edges.map((points) => svg("polyline", { class: "contour", points: axes.line(points) })),
    ...recent.flatMap((chip, n) =>
      place(`${chip.decision}ed`, (test) => chip.scores[test], spread(n), `${chip.chip_id ?? "no id"}: ${chip.reason}`),
    ),
    ...place("trial", (test) => trial[test], 0.5),
  );
  drawLegend(Object.keys(grid.fixed).length > 0);
}

const edgesAlongX = ({ accept: [row], x }) =>
  x.values.filter((_, i) => i > 0 && row[i] !== row[i - 1]).map((value) => [[value, 0], [value, 1]]);

function drawLegend(isSlice) {
  const entry = (text, ...shapes) => html("li", {}, svg("svg", { width: 18, height: 18 }, ...shapes), text);
  const hatch = svg(
    "pattern",
    { id: "hatch", width: 6, height: 6, patternUnits: "userSpaceOnUse", patternTransform: "rotate(45)" },
    svg("path", { class: "hatch", d: "M3 0v6" }),
  );
  byId("legend").replaceChildren(
    entry("good in training", mark("trained-good", 9, 9)),
    entry("bad in training", mark("trained-bad", 9, 9)),
    entry("accepted lately", mark("accepted", 9, 9)),
    entry("rejected lately", mark("rejected", 9, 9)),
    entry("boundary", svg("path", { class: "contour", d: "M1 9h15" })),
    entry("out of range", hatch, svg("rect", { y: 2, width: 15, height: 14, fill: "url(#hatch)" })),
    isSlice ? html("li", {}, "The other tests are held at the trial's scores.") : "",
  );
}
