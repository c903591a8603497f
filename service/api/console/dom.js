// Building the page. Children are nodes or text, never markup, so a chip id cannot become any.

export const byId = (id) => document.getElementById(id);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Only a true 0 or 1 reads as 0% or 100%.
export function percent(share) {
  const margin = Math.min(share, 1 - share);
  if (margin > 0 && margin < 1e-5) return share < 0.5 ? "<0.001%" : ">99.999%";
  return `${(100 * share).toFixed(margin > 0 && margin < 0.001 ? 3 : 1)}%`;
}

export const count = (number) => Math.round(number).toLocaleString("en");
export const rounded = (number, digits = 5) => String(Number(number.toPrecision(digits)));
export const signed = (number) => `${number < 0 ? "−" : "+"}${Math.abs(number).toFixed(2)}`;
export const words = (name) => name.replaceAll("_", " ");
export const verdict = (decision) => (decision === "accept" ? "✓ Accept" : "✕ Reject");
export const withUnit = (model, test) =>
  model.units[test] ? `${test} (${model.units[test]})` : test;

export function setOptions(select, values, chosen) {
  select.replaceChildren(...values.map((value) => new Option(value, value, false, value === chosen)));
}

// A row of a `.bars` grid. A centred bar grows either way from the middle; `share` is -1..1.
export function bar(label, share, text, { kind = "", centred = false } = {}) {
  const length = Math.min(Math.abs(share), 1) * (centred ? 50 : 100);
  const fill = html("div", { class: `bar ${kind}` });
  fill.style.width = `${length}%`;
  fill.style.left = `${centred ? 50 - (share < 0 ? length : 0) : 0}%`;
  const track = html("div", { class: centred ? "track signed" : "track" }, fill);
  return [html("span", {}, label), track, html("span", {}, text)];
}
