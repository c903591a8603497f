// The summary of the chosen chips, and the tiles that set it beside what training promised.

import { callInTurn } from "./api.js";
import { byId, fill, html } from "./dom.js";
import { panel } from "./panel.js";
import { showRejects } from "./rejects.js";
import { count, counted, percent, rounded, thresholdText } from "./text.js";
import { choice, chosenChips } from "./view.js";
import { showYield } from "./yield.js";
import { showChosenAlarms } from "./alarms.js";

panel({
  question: choice,
  load: (_, signal) => callInTurn("summary", { ...chosenChips(), by: "site" }, { signal }),
  show(summary, model, problem) {
    showTiles(summary, model);
    showYield(summary, problem);
    showRejects(summary, model);
    showChosenAlarms(summary, model);
  },
});

const figure = (value, ...notes) =>
  html("div", {}, html("strong", {}, value), ...notes.map((note) => html("span", { class: "hint" }, note)));

const tile = (label, meaning, ...figures) =>
  html(
    "div",
    { class: "tile" },
    html("h2", {}, label, " ", html("span", { class: "hint" }, meaning)),
    ...figures,
  );

const estimate = (rate, format, source, whyNot) =>
  rate
    ? figure(format(rate.value), source, `${format(rate.low)} to ${format(rate.high)}`)
    : figure("–", source, whyNot);

function showTiles(summary, model) {
  const realised = summary?.outcomes;
  // Outcomes come late, and are held against the promise of the version that decided their chips.
  const promised = realised?.promised ?? model.evaluation;
  const promiser = promised?.version && promised.version !== model.version ? ` by ${promised.version}` : "";
  function risk(label, meaning, name, format) {
    const found = estimate(realised?.[name], format, "realised", whyUnknown(realised));
    found.title = realised?.shares[name] ?? "";
    return tile(
      label,
      meaning,
      estimate(promised?.[name], format, `promised${promiser}`, "not measured"),
      found,
    );
  }
  fill(byId("risk"), [
    tile(
      "Yield",
      "chips accepted",
      figure(summary ? percent(1 - summary.expected_reject_rate) : "–", "expected"),
      summary?.chips
        ? figure(percent(summary.yield), "realised", counted(summary.chips, "chip"))
        : figure("–", "realised"),
    ),
    risk("Escape rate", "of bad chips accepted", "escape_rate", percent),
    risk("Overkill", "of good chips rejected", "overkill", percent),
    risk("Defective PPM", "among accepted chips", "dppm", count),
  ]);
  byId("about").textContent = [
    ...method(model),
    `trained on ${counted(model.training.chips, "chip")}`,
    ...(realised?.known ? [describeOutcomes(realised)] : []),
    "ranges are 95% intervals",
  ].join(" · ");
}

function whyUnknown(outcomes) {
  if (!outcomes?.known) return "no outcomes";
  return outcomes.good_rejected + outcomes.bad_rejected ? "too few outcomes" : "no reject outcomes";
}

function describeOutcomes({ known, bad_accepted: escapes, good_rejected: overkill }) {
  const lost = overkill ? `, ${count(overkill)} good rejected` : "";
  return `${counted(known, "outcome")}: ${counted(escapes, "bad chip")} accepted${lost}`;
}

function method({ fitted_tests: fitted, known_tests: known, threshold, degree, lambda }) {
  if (!fitted.length) return [`Decides by the limits alone, on ${counted(known.length, "test")}`];
  const fit = degree === null ? "" : `, at degree ${degree} with λ ${rounded(lambda, 2)}`;
  return [
    `Threshold ${thresholdText(threshold)}`,
    `${count(fitted.length)} of ${counted(known.length, "test")} fitted${fit}`,
  ];
}
