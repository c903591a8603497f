// The model's tests, the most useful first, with their Cpk on the chosen chips and in training.

import { callInTurn } from "./api.js";
import { byId, cell, fill, html, linkButton, pill, say } from "./dom.js";
import { panel } from "./panel.js";
import { count, counted, cpkText, matches, rangeText } from "./text.js";
import { chosenChips, scope, setView, view } from "./view.js";

const CAPABLE = 1.33; // the usual least Cpk
const filter = byId("test-filter");
const listeners = [];
let shown = null;

export const chosenTest = (model) => (model.profile(view.test) ? view.test : model.ranked[0]);
export const cpkHere = (test) => shown?.cpk.get(test);
export const onCpk = (listener) => listeners.push(listener);

panel({
  pages: ["lot", "line"],
  question: scope,
  load: (_, signal) => callInTurn("capability", chosenChips(), { signal }),
  show(found, model, note) {
    shown = { model, cpk: new Map(Object.entries(found?.cpk ?? {})) };
    say("tests-note", note ?? `${scope()}, ${counted(found.chips, "chip")}`);
    showTests();
    listeners.forEach((listener) => listener());
  },
});

panel({ pages: ["lot", "line"], question: chosenTest, show: showTests });

function showTests() {
  const { model } = shown;
  const tests = model.ranked.filter((test) => matches(model.labelWithUnit(test), filter.value));
  fill(
    byId("tests"),
    tests.map((test) => row(test, model)),
  );
}

// Until format 3, training's Cpk left out the bad chips, and so had no side.
export const trainedCpk = ({ cpk, cpk_side: side }) =>
  cpkText(cpk) + (cpk != null && !side ? " (good chips)" : "");

function row(test, model) {
  const profile = model.profile(test);
  const isLow = (cpkHere(test) ?? CAPABLE) < CAPABLE;
  return html(
    "tr",
    {
      "data-key": test,
      "aria-current": String(test === chosenTest(model)),
      onclick: () => setView({ test }),
    },
    html(
      "td",
      { class: "name" },
      linkButton(model.labelWithUnit(test)),
      " ",
      profile.isFitted ? pill("plain", "fitted") : "",
    ),
    cell(rangeText(profile.low_limit, profile.high_limit)),
    cell(cpkText(cpkHere(test)), isLow ? "number fault" : "number"),
    cell(trainedCpk(profile), "number"),
    cell(profile.caught ? count(profile.caught) : "–", "number roomy"),
  );
}

filter.oninput = showTests;
