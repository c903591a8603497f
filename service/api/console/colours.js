// The ways to colour wafer maps. Each is set by all the dies in sight, so that a lot's wafers can
// be compared, and gives `colourOf(die)` and `legendOf(dies)`, a list of [text, colour].

import { binOf, blamedTest, fateOf, isAccepted, isGood } from "./dies.js";
import { count, rounded } from "./text.js";

const ACCEPTED = "#a9ddd3";
const FAINT = "#e0e7eb";
const OTHER = "#93a1ac";
const GOOD_BINS = [ACCEPTED, "#d3ecb5", "#c5e3f6"];
// Okabe and Ito's colours, which stay apart with any kind of colour blindness.
const DISTINCT = ["#d55e00", "#0072b2", "#e69f00", "#cc79a7", "#009e73", "#56b4e9", "#000000"];
const REASONS = {
  out_of_spec: "#b9400c",
  tester_fail: "#5c2606",
  below_threshold: "#5b3a9e",
  out_of_range: "#e69f00",
  retest: "#56b4e9",
  outlier: "#0060c0",
  bad_neighbourhood: "#cc79a7",
  inked: "#000000",
};
const RULE_COLOURS = {
  dpat: "#0072b2",
  nnr: "#e69f00",
  multivariate: "#009e73",
  gdbn: "#cc79a7",
  regression: "#5b3a9e",
  inked: REASONS.inked,
};
// Steps of viridis, whose lightness rises evenly.
const RAMP = ["#440154", "#46327e", "#365c8d", "#277f8e", "#1fa187", "#4ac16d", "#a0da39", "#fde725"];
const RAMP_TAIL = 0.02; // at each end, so that a few outliers do not flatten the rest

const commonestFirst = (dies, nameOf) =>
  [...Map.groupBy(dies, nameOf)].sort((a, b) => b[1].length - a[1].length);

// `kindOf(die)` is [text, colour].
const byKind = (kindOf) => ({
  colourOf: (die) => kindOf(die)[1],
  legendOf: (dies) =>
    commonestFirst(dies, (die) => kindOf(die)[0]).map(([text, some]) => [
      `${text}: ${count(some.length)}`,
      kindOf(some[0])[1],
    ]),
});

// The commonest names that dies have, each with its kind, as far as the colours go.
function commonest(dies, nameOf, colours, textOf) {
  const names = commonestFirst(dies.filter(nameOf), nameOf);
  return new Map(names.slice(0, colours.length).map(([name], n) => [name, [textOf(name), colours[n]]]));
}

const byReason = () =>
  byKind((die) => [fateOf(die), isGood(die) ? ACCEPTED : (REASONS[die.reason] ?? OTHER)]);

const byRule = () =>
  byKind((die) => {
    if (die.rule) return [die.rule, RULE_COLOURS[die.rule]];
    return isGood(die) ? ["accepted", FAINT] : ["other rejects", OTHER];
  });

function byBin(dies) {
  const rejects = dies.filter((die) => !isGood(die));
  const good = commonest(dies.filter(isGood), binOf, GOOD_BINS, (bin) => `${bin}, accepted`);
  const bad = commonest(rejects, binOf, DISTINCT, (bin) => `${bin}, rejected`);
  return byKind((die) => {
    const others = binOf(die) ? "other bins" : "no bin";
    if (isGood(die)) return good.get(binOf(die)) ?? [`${others}, accepted`, FAINT];
    return bad.get(binOf(die)) ?? [`${others}, rejected`, OTHER];
  });
}

function byFailedTest(dies, model) {
  const kinds = commonest(dies, blamedTest, DISTINCT, model.label);
  return byKind(
    (die) => kinds.get(blamedTest(die)) ?? (isGood(die) ? ["accepted", FAINT] : ["other rejects", OTHER]),
  );
}

function byScore(dies) {
  const read = dies.filter((die) => die.score !== null);
  // Gross failures would take the whole range.
  const passed = read.filter(isAccepted);
  const scores = Float64Array.from(passed.length ? passed : read, (die) => die.score).sort();
  const tail = Math.floor(RAMP_TAIL * scores.length);
  const [low, high] = [scores[tail], scores.at(-1 - tail)];
  const width = (high - low) / RAMP.length;
  const step = (score) => Math.min(Math.max(Math.floor((score - low) / width) || 0, 0), RAMP.length - 1);

  // Enough digits to tell one step from the next.
  const digits = Math.min(Math.max(Math.ceil(Math.log10(Math.max(-low, high) / width)) + 1, 3), 12);
  const edge = (n) => rounded(low + n * width, digits);
  const steps = () => RAMP.map((colour, n) => [n ? `from ${edge(n)}` : `below ${edge(1)}`, colour]);
  const flat = scores.length
    ? [
        [`up to ${rounded(low)}`, RAMP[0]],
        ["higher", RAMP.at(-1)],
      ]
    : [];
  return {
    colourOf: ({ score }) => (score === null ? FAINT : RAMP[step(score)]),
    legendOf: (some) => [
      ...(width ? steps() : flat),
      ...(some.some((die) => die.score === null) ? [["no reading", FAINT]] : []),
    ],
  };
}

const WAYS = new Map(Object.entries({ bin: byBin, rule: byRule, failed_test: byFailedTest, score: byScore }));

export const colouring = (way, dies, model) => (WAYS.get(way) ?? byReason)(dies, model);
