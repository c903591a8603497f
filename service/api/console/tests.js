// The model's tests, the most useful first, to choose one from.

import { byId, cell, html, link } from "./dom.js";
import { panel } from "./panel.js";
import { count, rangeText } from "./text.js";
import { setView, view } from "./view.js";

const filter = byId("test-filter");
let rows = new Map();

export const chosenTest = (model) => (model.profile(view.test) ? view.test : model.ranked[0]);

export const matches = (text, typed) => text.toLowerCase().includes(typed.trim().toLowerCase());

panel({
  show(_, model) {
    rows = new Map(model.ranked.map((test) => [test, row(test, model)]));
    byId("tests").replaceChildren(...rows.values());
    filter.value = "";
  },
});

panel({
  question: chosenTest,
  show(_, model) {
    for (const [test, tableRow] of rows) tableRow.ariaCurrent = String(test === chosenTest(model));
  },
});

function row(test, model) {
  const { low_limit: low, high_limit: high, cpk, caught, isFitted } = model.profile(test);
  return html(
    "tr",
    { onclick: () => setView({ test }) },
    html(
      "td",
      {},
      link(model.labelWithUnit(test), () => {}),
    ),
    cell(rangeText(low, high)),
    cell(cpk?.toFixed(cpk < 100 ? 2 : 0) ?? "–", { class: "number" }),
    cell(caught ? count(caught) : "–", { class: "number" }),
    cell(isFitted ? "✓" : "", { class: "number" }),
  );
}

filter.oninput = () =>
  rows.forEach((tableRow) => (tableRow.hidden = !matches(tableRow.cells[0].textContent, filter.value)));
