// Building the page. Children are nodes or text, never markup, so a chip id cannot become any.

import { verdict } from "./text.js";

export const byId = (id) => document.getElementById(id);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node[name] = value;
    else node.setAttribute(name, value);
  }
  node.append(...children);
  return node;
}

export const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const hint = (text) => html("p", { class: "hint" }, text);

// A cell may be cut short, so its whole text is its tooltip.
export const cell = (text, attributes = {}) => html("td", { title: text, ...attributes }, text);

export const link = (text, onclick) =>
  html("button", { type: "button", class: "link", title: text, onclick }, text);

export function verdictBox(decision, ...lines) {
  const parts = [html("strong", {}, verdict(decision)), ...lines.map((text) => html("span", {}, text))];
  return html("div", { class: `verdict ${decision}` }, ...parts);
}

// Left alone when nothing has changed, so that a refresh neither takes the focus nor swallows a click.
export function fill(parent, children) {
  const isSame = (child, n) => child.isEqualNode(parent.childNodes[n]);
  if (children.length !== parent.childNodes.length || !children.every(isSame))
    parent.replaceChildren(...children);
}

// `options` are [value, text].
export function setOptions(select, options, chosen) {
  fill(
    select,
    options.map(([value, text]) => new Option(text, value)),
  );
  select.value = chosen;
}

// A row of a `.bars` grid. A centred bar grows either way from the middle; `share` is -1..1.
export function bar(label, share, text, { kind = "", centred = false, onclick } = {}) {
  const length = Math.min(Math.abs(share), 1) * (centred ? 50 : 100);
  const filling = html("div", { class: `bar ${kind}` });
  filling.style.width = `${length}%`;
  filling.style.left = `${centred ? 50 - (share < 0 ? length : 0) : 0}%`;
  const track = html("div", { class: centred ? "track signed" : "track" }, filling);
  return [
    onclick ? link(label, onclick) : html("span", { title: label }, label),
    track,
    html("span", {}, text),
  ];
}
