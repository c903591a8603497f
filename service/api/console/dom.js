// Building the page. Children are nodes or text, never markup, so a chip id cannot become any.

import { verdict } from "./text.js";

export const byId = (id) => document.getElementById(id);

// An attribute that is null or false is left out.
function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node[name] = value;
    else if (value != null && value !== false) node.setAttribute(name, value);
  }
  node.append(...children);
  return node;
}

export const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const hint = (text) => html("p", { class: "hint" }, text);
export const pill = (kind, text) => html("span", { class: `pill ${kind}` }, text);
export const cell = (content, kind = null) => html("td", { class: kind }, content);
export const linkButton = (text, onclick) =>
  html("button", { type: "button", class: "link name", onclick }, text);
export const quietButton = (text, label, onclick) =>
  html("button", { class: "quiet", "aria-label": label, onclick }, text);

// From rows of cells. A heading is aligned as its column is.
export function table(headings, rows) {
  const head = headings.map((text, n) =>
    html("th", { class: rows[0]?.[n].matches(".number") && "number" }, text),
  );
  const body = rows.map((cells) => html("tr", {}, ...cells));
  return html("table", {}, html("thead", {}, html("tr", {}, ...head)), html("tbody", {}, ...body));
}

// From [name, content]. A name with no content is left out.
export const facts = (rows) =>
  html(
    "dl",
    {},
    ...rows.flatMap(([name, content]) => (content ? [html("dt", {}, name), html("dd", {}, content)] : [])),
  );

export function verdictBox(decision, ...lines) {
  const parts = [html("strong", {}, verdict(decision)), ...lines.map((text) => html("span", {}, text))];
  return html("div", { class: `verdict ${decision}` }, ...parts);
}

const kindOf = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

// The nodes that are there are changed in place, so that a refresh neither takes the focus nor
// swallows a click. A `data-key` keeps a node with its own lot or chip as the list moves.
export function fill(parent, children) {
  const old = Map.groupBy([...parent.childNodes].reverse(), kindOf);
  const next = children.map((child) => {
    const fresh = child instanceof Node ? child : new Text(child);
    const kept = old.get(kindOf(fresh))?.pop();
    return kept ? patched(kept, fresh) : fresh;
  });
  const focused = document.activeElement;
  for (const unused of [...old.values()].flat()) unused.remove();
  let place = parent.firstChild;
  for (const node of next) {
    if (node === place) place = place.nextSibling;
    else parent.insertBefore(node, place);
  }
  if (focused !== document.activeElement) focused?.focus({ preventScroll: true });
}

function patched(node, fresh) {
  if (node instanceof Text) {
    if (node.data !== fresh.data) node.data = fresh.data;
    return node;
  }
  for (const { name } of [...node.attributes])
    if (!fresh.hasAttribute(name) && name !== "open") node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    if (name === "style")
      node.style.cssText = value; // the page's policy forbids the attribute
    else if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  node.onclick = fresh.onclick;
  fill(node, [...fresh.childNodes]);
  return node;
}

export const say = (id, text) => fill(byId(id), text ? [text] : []);

// `options` are [value, text].
export function setOptions(select, options, chosen) {
  fill(
    select,
    options.map(([value, text]) => new Option(text, value)),
  );
  if (select.value !== chosen) select.value = chosen;
}

// A row of a `.bars` grid. A centred bar grows either way from the middle; `share` is -1..1.
export function bar(label, share, text, { kind = "", centred = false } = {}) {
  const length = Math.min(Math.abs(share), 1) * (centred ? 50 : 100);
  const filling = html("div", { class: `bar ${kind}` });
  filling.style.width = `${length}%`;
  filling.style.left = `${centred ? 50 - (share < 0 ? length : 0) : 0}%`;
  const track = html("div", { class: centred ? "track signed" : "track" }, filling);
  const name = html("span", { class: "name", "data-key": label.textContent ?? label }, label);
  return [name, track, html("span", {}, text)];
}
