// What the page is set to show. It is kept in the URL, so that it can be reloaded and sent on.

import { queryString } from "./api.js";
import { html } from "./dom.js";
import { lotAndWafer } from "./text.js";

const PLACE = { page: "", lot: "", wafer: "", chip_id: "", decision: "", record: "" };
const FIELDS = ["model", ...Object.keys(PLACE), "span", "colour", "test", "x", "y", "zoom"];
export const PAGES = { lots: "Lots", line: "Line", model: "Model", decisions: "Decisions" };
// The first is the run that the line's alarms watch.
export const SPANS = {
  "": "the newest 1,000 decisions",
  "last-10000": "the newest 10,000 decisions",
  "last-100000": "the newest 100,000 decisions",
  "hours-8": "the last 8 hours",
  "hours-168": "the last 7 days",
};
const listeners = [];

export const view = {};

// One of PAGES, or "lot".
export function page() {
  const name = view.page || "lots";
  return name === "lots" && view.lot ? "lot" : name;
}

function readUrl() {
  const given = new URLSearchParams(location.search);
  for (const field of FIELDS) view[field] = given.get(field) ?? "";
  if (!Object.hasOwn(PAGES, view.page)) view.page = "";
  if (!Object.hasOwn(SPANS, view.span)) view.span = "";
  document.body.dataset.page = page();
  listeners.forEach((listener) => listener());
}

export function onViewChange(listener) {
  listeners.push(listener);
  listener();
}

// The Back button undoes a change, unless it only spells out a default.
export function setView(changes, { isDefault = false } = {}) {
  history[isDefault ? "replaceState" : "pushState"](null, "", `?${queryString({ ...view, ...changes })}`);
  readUrl();
}

// Nothing of the last lot, wafer or search comes along.
export function goTo(place) {
  const isElsewhere = (place.page ?? "") !== view.page || (place.lot ?? "") !== view.lot;
  setView({ ...PLACE, ...place });
  if (isElsewhere) scrollTo(0, 0);
}

// A true link, which can also be opened in another tab.
export function linkTo(place, attributes, ...children) {
  function onclick(event) {
    event.stopPropagation();
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    goTo(place);
  }
  const href = `?${queryString({ model: view.model, ...place })}`;
  return html("a", { href, onclick, ...attributes }, ...children);
}

// The chips that the figures are about, as parameters of the API: a lot or wafer, or else the newest.
export function chosenChips() {
  const { model, lot, wafer } = view;
  if (lot) return { model, lot, wafer };
  const [kind, amount] = (view.span || "last-1000").split("-");
  const since = new Date(Date.now() - amount * 3.6e6).toJSON();
  return { model, ...(kind === "hours" ? { since } : { last: amount }) };
}

// The same chips, in words.
export const scope = () => (view.lot ? lotAndWafer(view) : SPANS[view.span]);

addEventListener("popstate", readUrl);
readUrl();
