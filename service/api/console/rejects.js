// Why chips were rejected, and which tests have moved.

import { bar, byId, fill, hint } from "./dom.js";
import { openTest } from "./histogram.js";
import { count, counted, signed, words } from "./text.js";

const PARETO_TESTS = 10;
const SHIFTED_TESTS = 8;
const FULL_SHIFT = 2; // standard deviations

export function showRejects(summary, model) {
  const { pareto = [], rejects = {}, tests = [] } = summary?.chips ? summary : {};
  const failures = pareto
    .slice(0, PARETO_TESTS)
    .map(({ test, chips }) => [model.label(test), chips, () => openTest(test)]);
  const reasons = Object.entries(rejects)
    .filter(([, chips]) => chips)
    .map(([reason, chips]) => [words(reason), chips]);

  const none = (text) => (summary?.chips ? [hint(text)] : []);
  fill(
    byId("pareto"),
    failures.length
      ? [...countBars(failures), ...rest(pareto.slice(PARETO_TESTS))]
      : none("No one test failed a chip."),
  );
  fill(byId("rejects"), reasons.length ? countBars(reasons) : none("No chip was rejected."));
  fill(byId("shifts"), shiftBars(tests, model));
}

function countBars(rows) {
  const most = Math.max(...rows.map(([, chips]) => chips));
  return rows.flatMap(([label, chips, onclick]) =>
    bar(label, chips / most, count(chips), { kind: "bad", onclick }),
  );
}

function rest(failures) {
  const chips = failures.reduce((sum, failure) => sum + failure.chips, 0);
  return chips ? [hint(`And ${counted(chips, "chip")} on ${counted(failures.length, "other test")}.`)] : [];
}

function shiftBars(tests, model) {
  const size = (test) => Math.abs(test.recent_shift ?? 0);
  const largest = tests
    .toSorted((a, b) => b.drifted - a.drifted || size(b) - size(a))
    .slice(0, SHIFTED_TESTS);
  return largest.flatMap(({ test, recent_shift: shift, drifted }) =>
    bar(
      `${drifted ? "⚠ " : ""}${model.label(test)}`,
      (shift ?? 0) / FULL_SHIFT,
      shift === null ? "–" : `${signed(shift)} σ`,
      {
        kind: drifted ? "bad" : "",
        centred: true,
        onclick: () => openTest(test),
      },
    ),
  );
}
