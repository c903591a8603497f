// Axes and marks. Each kind of chip has its own shape, so colour is never the only sign.

import { html, svg } from "./dom.js";
import { rounded } from "./text.js";

const SHAPES = {
  trained: "m-1.6 0a1.6 1.6 0 1 0 3.2 0a1.6 1.6 0 1 0-3.2 0",
  "trained-good": "m-2.6 0a2.6 2.6 0 1 0 5.2 0a2.6 2.6 0 1 0-5.2 0",
  "trained-bad": "m-2.6-2.6l5.2 5.2m0-5.2l-5.2 5.2",
  accepted: "m-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0",
  rejected: "m0 5.5l5.5-9.5h-11z",
  trial: "m-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0m-4 0h4m10 0h4m-9-9v4m0 10v4",
};

export function mark(kind, x, y, title) {
  const tooltip = title ? [svg("title", {}, title)] : [];
  return svg("path", { class: `mark ${kind}`, d: `M${x} ${y}${SHAPES[kind]}` }, ...tooltip);
}

export function scale(low, high, start, end) {
  const toPixel = (value) => start + ((value - low) / (high - low)) * (end - start);
  const toValue = (pixel) => low + ((pixel - start) / (end - start)) * (high - low);
  return Object.assign(toPixel, { toValue, low, high });
}

// As [value, text].
export function roundTicks({ low, high }, wanted) {
  const rough = (high - low) / wanted;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.ceil(low / step);
  const length = Math.floor(high / step + 1e-9) - first + 1;
  return Array.from({ length }, (_, n) => [(first + n) * step, rounded((first + n) * step, 12)]);
}

// Scales for a plot that fills `element`, less margins for the labels.
export function frame(element, xRange, yRange, { left = 70, top = 6, right = 8, bottom = 42 } = {}) {
  const { width, height } = element.getBoundingClientRect();
  const box = { x: left, y: top, width: width - left - right, height: height - bottom - top };
  const x = scale(...xRange, box.x, box.x + box.width);
  const y = scale(...yRange, box.y + box.height, box.y);
  const labels = (xTicks, yTicks) => [
    svg("rect", { class: "frame", ...box }),
    ...xTicks.map(([value, text]) =>
      svg("text", { x: x(value), y: box.y + box.height + 16, "text-anchor": "middle" }, text),
    ),
    ...yTicks.map(([value, text]) =>
      svg("text", { x: box.x - 6, y: y(value) + 4, "text-anchor": "end" }, text),
    ),
  ];
  const line = (points) => points.map(([a, b]) => `${x(a)},${y(b)}`).join(" ");
  const title = (text, attributes) =>
    svg("text", { class: "title", "text-anchor": "middle", ...attributes }, text);
  const xTitle = (text) => title(text, { x: box.x + box.width / 2, y: box.y + box.height + 36 });
  const yTitle = (text) => title(text, { transform: `translate(10 ${box.y + box.height / 2}) rotate(-90)` });
  const valuesAt = (event) => {
    const corner = element.getBoundingClientRect();
    return [x.toValue(event.clientX - corner.left), y.toValue(event.clientY - corner.top)];
  };
  return { box, x, y, labels, line, xTitle, yTitle, valuesAt };
}

export const onResize = (element, draw) => new ResizeObserver(draw).observe(element);

export const legendEntry = (text, ...shapes) =>
  html("li", {}, svg("svg", { width: 18, height: 18 }, ...shapes), html("span", {}, text));

export const swatch = (attributes) =>
  svg("rect", { x: 2, y: 3, width: 13, height: 12, rx: 2, ...attributes });

// From [text, colour].
export const colourLegend = (entries) => entries.map(([text, fill]) => legendEntry(text, swatch({ fill })));
