// Try a chip: its decision, and why.

import { latestOnly } from "./api.js";
import { showTrial } from "./boundary.js";
import { bar, byId, html, percent, rounded, signed, verdict, withUnit } from "./dom.js";

const fetchTrial = latestOnly();
let model;
let inputs = new Map();

export function showModel(next) {
  model = next;
  const attributes = { type: "number", step: "any", placeholder: "no reading" };
  inputs = new Map(model.tests.map((test) => [test, html("input", attributes)]));
  byId("trial-scores").replaceChildren(
    ...[...inputs].map(([test, input]) => html("label", {}, withUnit(model, test), input)),
  );
  return tryScores(Object.fromEntries(model.profiles.map((p) => [p.name, p.good_median])));
}

export function tryScores(scores) {
  for (const [test, input] of inputs) input.value = Number.isFinite(scores[test]) ? scores[test] : "";
  return decide();
}

export async function decide() {
  const scores = Object.fromEntries([...inputs].map(([test, input]) => [test, input.valueAsNumber]));
  byId("trial-result").replaceChildren(); // an old verdict must not stand beside new scores
  const answer = await fetchTrial("trial", { model: model.model, version: model.version }, { scores });
  if (!answer) return;
  byId("trial-result").replaceChildren(
    html(
      "div",
      { class: `verdict ${answer.decision}` },
      html("strong", {}, verdict(answer.decision)),
      ...reasons(answer).map((text) => html("span", {}, text)),
    ),
    ...(answer.contributions ? contributions(answer.contributions) : []),
  );
  await showTrial(scores);
}

function reasons({ reason, probability, interval, threshold, offending_tests: tests }) {
  if (reason === "no_measurement") return [`No usable reading for ${tests.join(", ")}.`];
  if (reason === "out_of_range") {
    if (!tests.length) return ["Out of range: no training chip had such a combination of scores."];
    return tests.map((test) => {
      const [low, high] = model.ranges[test].map((edge) => rounded(edge, 4));
      return `${test} is out of range (${low} to ${high}).`;
    });
  }
  const relation = { above_threshold: "Above", below_threshold: "Below", retest: "Retest: near" }[reason];
  return [
    `${percent(probability)} likely good (95%: ${interval.map(percent).join(" to ")}).`,
    `${relation} the threshold of ${percent(threshold)}.`,
  ];
}

function contributions(byTest) {
  const largest = Object.entries(byTest).sort((a, b) => Math.abs(b[1]) - Math.abs(a[1])).slice(0, 6);
  const full = Math.max(1, Math.abs(largest[0][1]));
  const rows = largest.flatMap(([test, value]) =>
    bar(test, value / full, signed(value), { kind: value < 0 ? "bad" : "good", centred: true }),
  );
  return [
    html("h2", {}, "Why"),
    html("div", { class: "bars" }, ...rows),
    html("p", { class: "hint" }, "Log-odds against a typical good chip. Left pushes towards reject."),
  ];
}
