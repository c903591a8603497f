// The ways to colour a wafer map. Each gives `colourOf(die)`, and a legend of [text, colour].

import { count, rounded, words } from "./text.js";

const ACCEPTED = "#a9ddd3";
const FAINT = "#e6ecef";
const OTHER = "#93a1ac";
// Okabe and Ito's colours, which stay apart with any kind of colour blindness.
const DISTINCT = ["#d55e00", "#0072b2", "#e69f00", "#cc79a7", "#009e73", "#56b4e9", "#000000"];
const REASONS = {
  out_of_spec: "#b9400c",
  below_threshold: "#5b3a9e",
  out_of_range: "#e69f00",
  retest: "#0072b2",
};
// Steps of viridis, whose lightness rises evenly.
const RAMP = ["#440154", "#46327e", "#365c8d", "#277f8e", "#1fa187", "#4ac16d", "#a0da39", "#fde725"];
const RAMP_TAIL = 0.02; // at each end, so that a few outliers do not flatten the rest

export const isAccepted = (die) => ["above_threshold", "tester_pass"].includes(die.reason);

// `kindOf(die)` is [text, colour]. The commonest kind comes first.
function byKind(dies, kindOf) {
  const kinds = [...Map.groupBy(dies, (die) => kindOf(die)[0])].sort((a, b) => b[1].length - a[1].length);
  return {
    colourOf: (die) => kindOf(die)[1],
    legend: kinds.map(([text, some]) => [`${text}: ${count(some.length)}`, kindOf(some[0])[1]]),
  };
}

export const byDecision = (dies) =>
  byKind(dies, (die) =>
    isAccepted(die) ? ["accepted", ACCEPTED] : [words(die.reason), REASONS[die.reason] ?? OTHER],
  );

export function byFailedTest(dies, model) {
  const failed = [
    ...Map.groupBy(
      dies.filter((die) => die.failed_test),
      (die) => die.failed_test,
    ),
  ];
  const commonest = failed.sort((a, b) => b[1].length - a[1].length).slice(0, DISTINCT.length);
  const kinds = new Map(commonest.map(([test], n) => [test, [model.label(test), DISTINCT[n]]]));
  return byKind(
    dies,
    (die) => kinds.get(die.failed_test) ?? (isAccepted(die) ? ["accepted", FAINT] : ["other rejects", OTHER]),
  );
}

export function byScore(dies) {
  const scores = Float64Array.from(
    dies.filter((die) => die.score !== null),
    (die) => die.score,
  ).sort();
  const tail = Math.floor(RAMP_TAIL * scores.length);
  const [low, high] = [scores[tail], scores.at(-1 - tail)];
  const width = (high - low) / RAMP.length;
  const step = (score) => Math.min(Math.max(Math.floor((score - low) / width) || 0, 0), RAMP.length - 1);

  // Enough digits to tell one step from the next.
  const digits = Math.min(Math.max(Math.ceil(Math.log10(Math.max(-low, high) / width)) + 1, 3), 12);
  const edge = (n) => rounded(low + n * width, digits);
  const steps = RAMP.map((colour, n) => [n ? `from ${edge(n)}` : `below ${edge(1)}`, colour]);
  const flat = scores.length ? [[rounded(low), RAMP[0]]] : [];
  if (!width && scores.at(-1) > high) flat.push(["higher", RAMP.at(-1)]);
  return {
    colourOf: ({ score }) => (score === null ? FAINT : RAMP[step(score)]),
    legend: [...(width ? steps : flat), ...(scores.length < dies.length ? [["no reading", FAINT]] : [])],
  };
}
