// Try a chip: its decision, and why. A result stands only beside the scores that gave it.

import { call } from "./api.js";
import { onPick } from "./boundary-plot.js";
import { showTrial } from "./boundary.js";
import { bar, byId, fill, hint, html, say, verdictBox } from "./dom.js";
import { LOADING, panel } from "./panel.js";
import { isWithin, reasons } from "./reasons.js";
import { count, counted, matches, parseScore, rounded, signed, thresholdText, verdict } from "./text.js";

const FEW_TESTS = 6; // more need a filter, and only so many contributions are shown
const EXACT_DIGITS = 17;
const [result, filter] = [byId("trial-result"), byId("trial-filter")];
let model;
let inputs = new Map();
let isOwn = false; // whether the scores are the reader's, and not the typical chip's
let tried = null; // the scores, once they are asked about, with a `note` or the `logged` decision
let first = null; // the first answer to what is `tried`, which a promotion may have overtaken

// A new version of the model decides the same scores again.
panel({
  show(_, next) {
    if (next.model !== model?.model) [isOwn, first] = [false, null];
    const [kept, focused] = [isOwn ? inputs : new Map(), document.activeElement];
    model = next;
    const tests = model.known_tests.length > FEW_TESTS ? model.ranked : model.known_tests;
    inputs = new Map(tests.map((test) => [test, kept.get(test) ?? scoreBox(test)]));
    byId("trial-scores").replaceChildren(...tests.map(labelled));
    focused.focus({ preventScroll: true });
    filter.value = "";
    filter.hidden = tests.length <= FEW_TESTS;
    say("about", [...method(model), `trained on ${counted(model.training.chips, "chip")}`].join(" · "));
    if (!isOwn) tried = { scores: typedScores() };
  },
});

function method({ fitted_tests: fitted, known_tests: known, threshold, degree, lambda }) {
  if (!fitted.length) return [`Decides by the limits alone, on ${counted(known.length, "test")}`];
  const fit = degree === null ? "" : `, at degree ${degree} with λ ${rounded(lambda, 2)}`;
  return [
    `Threshold ${thresholdText(threshold)}`,
    `${count(fitted.length)} of ${counted(known.length, "test")} fitted${fit}`,
  ];
}

const trial = panel({
  pages: ["model"],
  followsLog: false,
  question: () => tried,
  load: ({ model, version }, signal) =>
    tried && call("trial", { model, version }, { body: { scores: tried.scores }, signal }),
  show(answer, _, note) {
    showTrial(answer && tried.scores);
    if (!answer)
      return fill(result, [...unreadBoxes(), ...(note && note !== LOADING ? [note] : [])].map(fault));
    first ??= { ...answer, version: model.version };
    fill(result, [
      promotion(),
      verdictOn(answer),
      hint(tried.note ?? ""),
      ...contributions(answer.contributions, model),
    ]);
  },
});

function promotion() {
  const before = tried.logged ?? first;
  if (before.version === model.version) return "";
  const earlier = isOwn ? ` Version ${before.version} said ${verdict(before.decision)}.` : "";
  return html(
    "p",
    { class: "notice mild" },
    `Version ${model.version} is now live, and this is its answer.${earlier}`,
  );
}

// A trial knows neither the wafer nor the tester, so its accept cannot clear a die.
function verdictOn(answer) {
  const own = reasons({ ...answer, scores: tried.scores }, model);
  if (answer.decision === "reject" || tried.logged?.decision !== "reject")
    return verdictBox(answer.decision, ...own);
  const alone = `A trial sees only the scores, which pass: ${own.join(" ")}`;
  return verdictBox("reject", "This chip stands rejected in the log.", ...tried.logged.lines, alone);
}

const exactly = (score) => (typeof score === "number" ? rounded(score, EXACT_DIGITS) : (score ?? ""));

// Not type=number, which drops the characters that it does not know, and so changes the score.
const scoreBox = (test) => html("input", { autocomplete: "off", value: exactly(model.typical[test]) });

function labelled(test) {
  inputs.get(test).placeholder = model.profile(test).isRequired ? "no reading" : "optional";
  return html("label", {}, html("span", { class: "name" }, model.labelWithUnit(test)), inputs.get(test));
}

const fault = (text) => html("p", { class: "fault" }, text);

const typedScores = () =>
  Object.fromEntries([...inputs].map(([test, input]) => [test, parseScore(input.value)]));

// Marks the boxes that hold no number, and says what each holds.
function unreadBoxes() {
  for (const input of inputs.values()) input.ariaInvalid = String(Number.isNaN(parseScore(input.value)));
  return [...inputs]
    .filter(([, input]) => input.ariaInvalid === "true")
    .map(([test, { value }]) => `${model.label(test)}: “${value}” is not a number such as -1.25 or 3e-6.`);
}

function ask(question) {
  [tried, first] = [question, null];
  trial.update();
  if (!tried) fill(result, unreadBoxes().map(fault));
}

const decide = (origin) => ask(unreadBoxes().length ? null : { ...origin, scores: typedScores() });

export function tryScores(scores, origin) {
  for (const [test, input] of inputs) input.value = exactly(scores[test]);
  isOwn = scores !== model.typical;
  decide(origin);
}

export function contributions(byTest, model) {
  const largest = Object.entries(byTest ?? {})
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

// The point is tried as the plane shows it. Another test keeps its score only if that changes nothing.
onPick((picked, held) => {
  const [typed, changed] = [typedScores(), []];
  for (const [test, score] of Object.entries(typed)) {
    const { isFitted, isRequired } = model.profile(test);
    const isSound =
      score === null
        ? !isRequired
        : isWithin(score, model.limits[test]) && isWithin(score, model.ranges[test]);
    if (Object.hasOwn(picked, test) || score === held[test] || (isSound && !isFitted)) continue;
    typed[test] = held[test];
    changed.push(model.label(test));
  }
  tryScores(
    { ...typed, ...picked },
    { note: changed.length ? `Set as the plot holds them: ${changed.join(", ")}.` : "" },
  );
});

byId("trial-scores").oninput = () => {
  isOwn = true;
  ask(null);
};
byId("trial-reset").onclick = () => tryScores(model.typical);
byId("trial-form").onsubmit = (event) => {
  event.preventDefault();
  if (tried) trial.reload();
  else decide();
};
filter.oninput = () =>
  inputs.forEach(
    (input) => (input.parentElement.hidden = !matches(input.parentElement.textContent, filter.value)),
  );
