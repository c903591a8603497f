// Drawing the decision boundary, with training chips, recent chips and the trial on it.

import { byId, fill, html, svg } from "./dom.js";
import { frame, legendEntry, mark, onResize, roundTicks, swatch } from "./plot.js";
import { rounded, words } from "./text.js";

const plot = byId("boundary");
const shown = { model: null, grid: null, isSlice: false, sample: null, recent: [], trial: null };
onResize(plot, () => redraw({}));

// `pick` gets the scores on the axes, and those at which the plane holds the other tests.
export function onPick(pick) {
  plot.onclick = (event) => {
    if (!shown.grid) return;
    const { grid, axes } = shown;
    const values = axes.valuesAt(event);
    const picked = ["x", "y"]
      .filter((axis) => grid[axis].test)
      .map((axis, n) => {
        const decimals = 3 - Math.floor(Math.log10(axes[axis].high - axes[axis].low));
        return [grid[axis].test, Number(values[n].toFixed(Math.min(Math.max(decimals, 0), 100)))];
      });
    pick(Object.fromEntries(picked), grid.fixed);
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

// `changes` are to any of what is `shown`.
export function redraw(changes) {
  const { model, sample, grid, recent, trial, isSlice } = Object.assign(shown, changes);
  if (changes.grid) shown.shading = shade(grid);
  fill(byId("legend"), legend(isSlice));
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
  function placeTrained(scores, n) {
    const kind = isSlice ? "trained" : `trained-${sample.good[n] ? "good" : "bad"}`;
    return place(kind, (test) => scores[model.tests.indexOf(test)], spread(n));
  }
  function placeRecent({ chip_id: id, decision, reason, scores, step }, n) {
    if (step === "wafer") return []; // the boundary is the chip step's
    return place(`${decision}ed`, (test) => scores[test], spread(n), `${id ?? "no id"}: ${words(reason)}`);
  }
  const edges = grid.y.test ? grid.contours : edgesAlongX(grid);

  plot.replaceChildren(
    svg("rect", { ...box, fill: "url(#hatch)" }),
    svg("image", { ...box, href: shown.shading, preserveAspectRatio: "none" }),
    ...axes.labels(roundTicks(x, box.width / 80), grid.y.test ? roundTicks(y, 7) : []),
    axes.xTitle(model.labelWithUnit(grid.x.test)),
    grid.y.test ? axes.yTitle(model.labelWithUnit(grid.y.test)) : "",
    ...limitLines(axes, "x", model.limits[grid.x.test]),
    ...limitLines(axes, "y", model.limits[grid.y.test] ?? []),
    ...(sample?.scores ?? []).flatMap(placeTrained),
    ...edges.map((points) => svg("polyline", { class: "contour", points: axes.line(points) })),
    ...(isSlice ? [] : recent).flatMap(placeRecent),
    ...place("trial", (test) => trial?.[test], 0.5),
  );
}

// A limit beyond the plot is named at its edge.
function limitLines(axes, axis, limits) {
  const [{ box }, scale] = [axes, axes[axis]];
  return limits.flatMap((limit, isHigh) => {
    if (limit === null) return [];
    const held = Math.min(Math.max(limit, scale.low), scale.high);
    const [at, arrow] = [scale(held), held === limit ? "" : { x: "←→", y: "↓↑" }[axis][isHigh]];
    const place =
      axis === "x"
        ? { x: at + (isHigh ? -5 : 5), y: box.y + box.height / 2, "text-anchor": isHigh ? "end" : "start" }
        : { x: box.x + box.width / 2, y: at + (isHigh ? 14 : -6), "text-anchor": "middle" };
    const d = axis === "x" ? `M${at} ${box.y}v${box.height}` : `M${box.x} ${at}h${box.width}`;
    const name = svg("text", { class: "limit-name", ...place }, `limit ${rounded(limit)} ${arrow}`.trim());
    return arrow ? [name] : [svg("path", { class: "limit", d }), name];
  });
}

const upright = (value) => [0, 1].map((height) => [value, height]);
const edgesAlongX = ({ accept: [row], x }) =>
  x.values.filter((_, i) => i > 0 && row[i] !== row[i - 1]).map(upright);

function legend(isSlice) {
  const hatch = svg(
    "pattern",
    { id: "hatch", width: 6, height: 6, patternUnits: "userSpaceOnUse", patternTransform: "rotate(45)" },
    svg("path", { class: "hatch", d: "M3 0v6" }),
  );
  const chips = isSlice
    ? { trained: "training chips, whatever their other scores" }
    : {
        "trained-good": "good in training",
        "trained-bad": "bad in training",
        accepted: "accepted lately",
        rejected: "rejected lately",
      };
  return [
    ...Object.entries({ ...chips, trial: "trial" }).map(([kind, text]) =>
      legendEntry(text, mark(kind, 9, 9)),
    ),
    legendEntry("boundary", svg("path", { class: "contour", d: "M1 9h15" })),
    legendEntry("out of spec or range", hatch, swatch({ fill: "url(#hatch)" })),
  ];
}
