// Why chips were rejected, and which tests have moved.

import { bar, byId, fill, hint, linkButton } from "./dom.js";
import { openTest } from "./histogram.js";
import { count, counted, signed, total, words } from "./text.js";
import { linkTo, view } from "./view.js";

const PARETO_TESTS = 10;
const SHIFTED_TESTS = 10;
const FULL_SHIFT = 2; // standard deviations, unless a test has moved farther

export function showRejects(summary, model) {
  const { pareto = [], rejects = {}, rules = {} } = summary ?? {};
  const testLink = (test, sign = "") => linkButton(sign + model.label(test), () => openTest(test));
  const failures = pareto.slice(0, PARETO_TESTS).map(({ test, chips }) => [testLink(test), chips]);
  const listing = (decision) => ({ page: "decisions", lot: view.lot, wafer: view.wafer, decision });
  const reasons = commonestFirst(rejects).map(([reason, chips]) => [
    linkTo(listing(reason), {}, words(reason)),
    chips,
  ]);
  const byRule = commonestFirst(rules).map(([rule, chips]) => `${rule} ${count(chips)}`);

  const none = (text) => (summary?.chips ? [hint(text)] : []);
  fill(
    byId("pareto"),
    failures.length
      ? [...countBars(failures), ...rest(pareto.slice(PARETO_TESTS))]
      : none("No one test failed a chip."),
  );
  const screens = byRule.length ? [hint(`Of those, by the screens: ${byRule.join(", ")}.`)] : [];
  fill(byId("rejects"), reasons.length ? [...countBars(reasons), ...screens] : none("No chip was rejected."));
  fill(byId("shifts"), summary?.chips ? shiftBars(summary, testLink) : []);
}

const commonestFirst = (counts) =>
  Object.entries(counts)
    .filter(([, chips]) => chips)
    .sort((a, b) => b[1] - a[1]);

function countBars(rows) {
  const most = Math.max(...rows.map(([, chips]) => chips));
  return rows.flatMap(([label, chips]) => bar(label, chips / most, count(chips), { kind: "bad" }));
}

function rest(failures) {
  const chips = total(failures, (failure) => failure.chips);
  return chips ? [hint(`And ${counted(chips, "chip")} on ${counted(failures.length, "other test")}.`)] : [];
}

// A test with an alarm shows the alarm's own figure, which may be of only the last chips.
function shiftBars({ tests, alarms }, testLink) {
  const shifts = tests.map(({ test, shift, chips, recent_shift: recent, drifted }) => {
    const run = alarms.find((alarm) => alarm.test === test)?.chips ?? chips;
    return { test, drifted, run, shift: run < chips ? recent : shift };
  });
  const size = ({ shift }) => Math.abs(shift ?? 0);
  const largest = shifts.sort((a, b) => b.drifted - a.drifted || size(b) - size(a)).slice(0, SHIFTED_TESTS);
  const [full, all] = [
    Math.max(FULL_SHIFT, ...largest.map(size)),
    Math.max(...tests.map(({ chips }) => chips)),
  ];
  return largest.flatMap(({ test, shift, drifted, run }) => {
    const text = shift === null ? "–" : `${signed(shift)} σ${run < all ? `, last ${count(run)}` : ""}`;
    const style = { kind: drifted ? "bad" : "", centred: true };
    return bar(testLink(test, drifted ? "⚠ " : ""), (shift ?? 0) / full, text, style);
  });
}
