// What the page is set to show. It is kept in the URL, so that it can be reloaded and sent on.

import { queryString } from "./api.js";

const FIELDS = ["model", "lot", "wafer", "span", "chip_id", "decision", "colour", "test", "x", "y"];
const DEFAULT_SPAN = "last-2000";
const listeners = [];

export const view = {};

function readUrl() {
  const given = new URLSearchParams(location.search);
  for (const field of FIELDS) view[field] = given.get(field) ?? "";
  listeners.forEach((listener) => listener());
}

export const onViewChange = (listener) => listeners.push(listener);

// The Back button undoes a change, unless it only spells out a default.
export function setView(changes, { isDefault = false } = {}) {
  history[isDefault ? "replaceState" : "pushState"](null, "", `?${queryString({ ...view, ...changes })}`);
  readUrl();
}

export const span = () => view.span || DEFAULT_SPAN;

// The newest chips of the line, as parameters of the API.
export function lineChips() {
  const [kind, amount] = span().split("-");
  const since = new Date(Date.now() - amount * 3.6e6).toJSON();
  return { model: view.model, ...(kind === "hours" ? { since } : { last: amount }) };
}

// The chips that the figures are about: a whole lot, or else the newest.
export const chosenChips = () => ({
  ...(view.lot ? { model: view.model, lot: view.lot } : lineChips()),
  wafer: view.wafer,
});

export const choice = () => [view.lot, view.wafer, view.lot ? "" : span()];

addEventListener("popstate", readUrl);
readUrl();
