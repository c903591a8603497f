// Why a chip got its decision, in sentences: what was seen, and what was expected.

import { againstRange, againstThreshold, chanceText, scoreText, words } from "./text.js";

const OVER_RANGE = 9.9e37; // what an instrument writes for no reading (SCPI)
const MOST_NAMED = 4;

export const RULES = {
  dpat: "dynamic part average testing",
  nnr: "nearest neighbour residual",
  multivariate: "an unusual combination of scores",
  gdbn: "good die in a bad neighbourhood",
  regression: "like the dies that failed later",
  inked: "by a person",
};

export const isWithin = (score, [low, high] = []) =>
  typeof score === "number" && score >= (low ?? -OVER_RANGE) && score <= (high ?? OVER_RANGE);

// The tests that made a logged decision a reject.
export const blamed = (chip) => (chip.failed_test ? [chip.failed_test] : (chip.why?.tests ?? []));

// Of a trial's answer or a logged decision, with its `scores`.
export function reasons(chip, model) {
  const { reason, failed_test: test, scores } = chip;
  if (chip.why) return [chip.why.message];
  if (reason === "tester_pass")
    return ["It has no scores. The tester passed it, and the model takes its word."];
  if (reason === "tester_fail") return [`The tester failed it${test ? ` on ${model.label(test)}` : ""}.`];
  if (reason === "no_measurement")
    return [test ? `No usable reading for ${model.label(test)}.` : "It has no scores."];
  if (reason === "out_of_spec") return [outOfSpec(test, scores[test], model)];
  if (reason === "out_of_range")
    return [test ? outOfRange(test, scores[test], model) : unseen(scores, model)];
  if (model.isLimitsOnly && reason === "above_threshold") return ["Every score is within its limits."];
  const relation = { above_threshold: "Above", below_threshold: "Below", retest: "Retest: near" }[reason];
  if (!relation || chip.probability === null) return [words(reason)];
  const [chance, threshold] = againstThreshold(chip.probability, chip.threshold);
  const interval = chip.interval ? ` (95%: ${chip.interval.map(chanceText).join(" to ")})` : "";
  return [
    `${chance} likely good${interval}.`,
    `${chance === threshold ? "At" : relation} the threshold of ${threshold}.`,
  ];
}

function outOfSpec(test, score, model) {
  const limits = model.limits[test] ?? [];
  const [seen, range] = againstRange(score, model.unit(test), limits);
  const start = `${model.label(test)} is out of spec: ${seen}`;
  if (model.isGone) return `${start}.`;
  return isWithin(score, limits)
    ? `${start}, by the limits in its own datalog.`
    : `${start}, with limits of ${range}.`;
}

function outOfRange(test, score, model) {
  const [seen, range] = againstRange(score, model.unit(test), model.ranges[test] ?? [], 4);
  const start = `${model.label(test)} is out of range: ${seen}`;
  if (Math.abs(score) >= OVER_RANGE * 0.999)
    return `${start} is an instrument's sign for over-range, and no reading.`;
  return range === "–" ? `${start}.` : `${start}, where training supports ${range}.`;
}

// The fitted tests that are farthest from training's mean come first.
function unseen(scores, model) {
  const sigmas = (test) => Math.abs(scores[test] - model.profile(test).mean) / model.profile(test).std || 0;
  const text = (score, test) => scoreText(score, model.unit(test), 4);
  const named = model.fitted_tests
    .toSorted((a, b) => sigmas(b) - sigmas(a))
    .slice(0, MOST_NAMED)
    .map(
      (test) =>
        `${model.label(test)} ${text(scores[test], test)} (typically ${text(model.typical[test], test)})`,
    );
  const seen = named.length ? `: ${named.join(", ")}` : "";
  return `Each score is in range, but no training chip was near this combination${seen}.`;
}
