// A chip's record as it was logged. Nothing here decides it again.

import { call } from "./api.js";
import { loadMap } from "./dies.js";
import { byId, cell, facts, fill, hint, html, verdictBox } from "./dom.js";
import { withTests } from "./model.js";
import { comparison } from "./outlier.js";
import { panel } from "./panel.js";
import { RULES, reasons } from "./reasons.js";
import { againstRange, dateAndTime, lotAndWafer, words } from "./text.js";
import { tryScores } from "./trial.js";
import { goTo, linkTo, setView, view } from "./view.js";

const dialog = byId("record");
let opener = null;

panel({
  followsLog: false,
  question: () => view.record,
  async load(shownModel, signal) {
    if (!view.record) return null;
    const [chip] = (await call("decisions", { cursor: view.record, limit: 1 }, { signal })).decisions;
    if (chip?.cursor !== view.record) throw new Error("That decision is not in the log.");
    return { chip, model: await deciderOf(chip, shownModel), map: await waferOf(chip, signal) };
  },
  show(record, shownModel, note) {
    if (!view.record) return close();
    const { chip, model, map } = record ?? {};
    fill(
      byId("record-body"),
      record
        ? [verdict(chip, model), ...comparison(chip, model, map), about(chip, model), scores(chip, model)]
        : [hint(note)],
    );
    byId("record-try").hidden = chip?.model !== shownModel.model;
    byId("record-try").onclick = () => {
      goTo({ page: "model" });
      tryScores(chip.scores);
    };
    if (dialog.open) return;
    opener = document.activeElement;
    dialog.show();
  },
});

function close() {
  const hasFocus = dialog.contains(document.activeElement);
  dialog.close();
  if (hasFocus) opener?.focus({ preventScroll: true });
}

// The limits are those of the version that decided. If that is gone, none are shown.
async function deciderOf({ model, version }, shownModel) {
  if (model === shownModel.model && version === shownModel.version) return shownModel;
  const gone = { tests: [], fitted_tests: [], profiles: [], ranking: [], limits: {}, ranges: {} };
  return call("model", { model, version }).then(withTests, () => ({
    ...withTests(gone),
    isLimitsOnly: false,
    isGone: true,
  }));
}

// The record stands without it.
const waferOf = ({ why, x, model, lot, wafer }, signal) =>
  why && x !== null && lot ? loadMap({ model, lot, wafer, test: why.test }, signal).catch(() => null) : null;

function verdict(chip, model) {
  const overruled = "The wafer step rejected this chip later. This is the chip step's accept:";
  if (chip.overruled) return verdictBox("reject", overruled, ...reasons(chip, model));
  return verdictBox(chip.decision, ...reasons(chip, model));
}

function about(chip, model) {
  const { lot, wafer } = chip;
  const stages = chip.outcomes.map(({ stage, good }) => `${good ? "good" : "bad"}${stage && ` at ${stage}`}`);
  const place = lotAndWafer(chip);
  return facts([
    ["Chip", chip.chip_id],
    [
      "Of",
      lot ? linkTo({ model: chip.model, lot, wafer: wafer ?? "", record: chip.cursor }, {}, place) : place,
    ],
    ["x, y", chip.x === null && chip.y === null ? null : `${chip.x ?? "–"}, ${chip.y ?? "–"}`],
    ["Site", chip.site],
    ["Station", chip.station],
    ["Reason", chip.decision === "reject" && words(chip.reason)],
    ["Rule", chip.rule && `${chip.rule}: ${RULES[chip.rule]}`],
    ["Failed test", chip.failed_test && model.label(chip.failed_test)],
    ["Tester", chip.passed !== null && (chip.passed ? "passed" : "failed")],
    ["Bin", chip.bin],
    ["Outcome", stages.join(", ")],
    ["Datalog", chip.file],
    ["Decided", `${dateAndTime(chip.time)} by ${chip.model} ${chip.version}, at the ${chip.step} step`],
  ]);
}

// The failed test comes first, as it may be one of a thousand.
function scores(chip, model) {
  const known = model.profiles.map(({ name }) => name).filter((test) => Object.hasOwn(chip.scores, test));
  const tests = new Set(
    [chip.failed_test, ...known, ...Object.keys(chip.scores)].filter((test) => test !== null),
  );
  const rows = [...tests].map((test) => {
    const [score, limits] = againstRange(chip.scores[test], null, model.limits[test] ?? []);
    const cells = [cell(model.labelWithUnit(test), "name"), cell(score, "number"), cell(limits)];
    return html("tr", { class: test === chip.failed_test && "failed" }, ...cells);
  });
  const head = html(
    "tr",
    {},
    html("th", {}, "Test"),
    html("th", { class: "number" }, "Score"),
    html("th", {}, "Limits"),
  );
  return html("table", {}, html("thead", {}, head), html("tbody", {}, ...rows));
}

byId("record-close").onclick = () => setView({ record: "" });
addEventListener("keydown", ({ key }) => {
  if (key === "Escape" && dialog.open && !document.querySelector(":modal")) setView({ record: "" });
});
