// Try a chip: its decision, and why. A result stands only beside the scores that gave it.

import { call } from "./api.js";
import { onPick } from "./boundary-plot.js";
import { showTrial } from "./boundary.js";
import { bar, byId, hint, html, verdictBox } from "./dom.js";
import { panel } from "./panel.js";
import { matches } from "./tests.js";
import { parseScore, percent, rangeText, rounded, scoreText, signed, thresholdText } from "./text.js";

const FEW_TESTS = 6; // more need a filter, and only so many contributions are shown
const EXACT_DIGITS = 17;
const [result, filter] = [byId("trial-result"), byId("trial-filter")];
let model;
let inputs = new Map();
let request = new AbortController();

panel({
  show(_, next) {
    model = next;
    const tests = model.known_tests.length > FEW_TESTS ? model.ranked : model.known_tests;
    inputs = new Map(tests.map((test) => [test, scoreBox(test)]));
    byId("trial-scores").replaceChildren(...tests.map(labelled));
    filter.value = "";
    filter.hidden = tests.length <= FEW_TESTS;
    tryScores(model.typical);
  },
});

// Not type=number, which drops the characters that it does not know, and so changes the score.
const scoreBox = (test) =>
  html("input", {
    autocomplete: "off",
    placeholder: model.profile(test).isRequired ? "no reading" : "optional",
  });

function labelled(test) {
  const name = model.labelWithUnit(test);
  return html("label", {}, html("span", { title: name }, name), inputs.get(test));
}

const fault = (text) => html("p", { class: "fault" }, text);

export function tryScores(scores) {
  for (const [test, input] of inputs) {
    const score = scores[test] ?? "";
    input.value = typeof score === "number" ? rounded(score, EXACT_DIGITS) : score;
  }
  return decide();
}

const typedScores = () =>
  Object.fromEntries([...inputs].map(([test, input]) => [test, parseScore(input.value)]));

// Also says which boxes hold no number, and returns whether all can be read.
function forgetResult() {
  request.abort();
  request = new AbortController();
  showTrial(null);
  const scores = typedScores();
  for (const [test, input] of inputs) input.ariaInvalid = String(Number.isNaN(scores[test]));
  const unread = [...inputs.keys()].filter((test) => Number.isNaN(scores[test]));
  const typed = unread.map((test) => `${model.label(test)}: “${inputs.get(test).value}”`);
  result.replaceChildren(...typed.map((text) => fault(`${text} is not a number such as -1.25 or 3e-6.`)));
  return !unread.length;
}

async function decide() {
  if (!forgetResult()) return;
  const [scores, { signal }] = [typedScores(), request];
  try {
    const chosen = { model: model.model, version: model.version };
    const answer = await call("trial", chosen, { body: { scores }, signal });
    if (signal.aborted) return;
    result.replaceChildren(
      verdictBox(answer.decision, ...reasons(answer, scores)),
      ...contributions(answer.contributions ?? {}),
    );
    showTrial(scores);
  } catch (error) {
    if (!signal.aborted) result.replaceChildren(fault(error.message));
  }
}

function reasons({ reason, probability, interval, threshold, failed_test: test }, scores) {
  if (reason === "no_measurement") return [`No usable reading for ${model.label(test)}.`];
  if (reason === "out_of_spec") {
    const { low_limit: low, high_limit: high } = model.profile(test);
    const score = scoreText(scores[test], model.unit(test));
    return [`${model.label(test)} is out of spec: ${score}, with limits of ${rangeText(low, high)}.`];
  }
  if (reason === "out_of_range") {
    if (!test) return ["Out of range: no training chip had such a combination of scores."];
    const range = model.ranges[test]?.map((edge) => edge && Number(rounded(edge, 4)));
    return [`${model.label(test)} is out of range${range ? ` (${rangeText(...range)})` : ""}.`];
  }
  if (model.isLimitsOnly) return ["Every score is within its limits."];
  const relation = { above_threshold: "Above", below_threshold: "Below", retest: "Retest: near" }[reason];
  return [
    `${percent(probability)} likely good (95%: ${interval.map(percent).join(" to ")}).`,
    `${relation} the threshold of ${rounded(100 * thresholdText(threshold), 12)}%.`,
  ];
}

function contributions(byTest) {
  const largest = Object.entries(byTest)
    .sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]))
    .slice(0, FEW_TESTS);
  if (!largest[0]?.[1]) return [];
  const full = Math.max(1, Math.abs(largest[0][1]));
  const rows = largest.flatMap(([test, value]) =>
    bar(model.label(test), value / full, signed(value), { kind: value < 0 ? "bad" : "good", centred: true }),
  );
  return [
    html("h2", {}, "Why"),
    html("div", { class: "bars" }, ...rows),
    hint("Log-odds against a typical good chip. Left pushes towards reject."),
  ];
}

byId("trial-scores").oninput = forgetResult;
byId("trial-reset").onclick = () => tryScores(model.typical);
byId("trial-form").onsubmit = (event) => {
  event.preventDefault();
  decide();
};
filter.oninput = () =>
  inputs.forEach(
    (input) => (input.parentElement.hidden = !matches(input.parentElement.textContent, filter.value)),
  );
onPick((scores) => {
  for (const [test, score] of Object.entries(scores)) inputs.get(test).value = score;
  decide();
});
