// A chip's record as it was logged. Nothing here decides it again.

import { call } from "./api.js";
import { isAccepted, isGood, loadMap } from "./dies.js";
import { byId, cell, facts, fill, hint, html, verdictBox } from "./dom.js";
import { withTests } from "./model.js";
import { comparison } from "./outlier.js";
import { panel } from "./panel.js";
import { RULES, blamed, reasons } from "./reasons.js";
import { againstRange, dateAndTime, lotAndWafer, words } from "./text.js";
import { offerTrace } from "./trace.js";
import { contributions, tryScores } from "./trial.js";
import { goTo, linkTo, setView, view } from "./view.js";

const dialog = byId("record");
let opener = null;
let shown = null;

panel({
  followsLog: false,
  question: () => view.record,
  async load(shownModel, signal) {
    if (!view.record) return null;
    const [chip] = (await call("decisions", { cursor: view.record, limit: 1 }, { signal })).decisions;
    if (chip?.cursor !== view.record) throw new Error("That decision is not in the log.");
    return { chip, model: await deciderOf(chip, shownModel), weights: await weightsOf(chip, signal) };
  },
  show(record, shownModel, note) {
    shown = record;
    itsWafer.update();
    offerTrace(record?.chip);
    if (!view.record) return close();
    if (record) draw();
    else fill(byId("record-body"), [hint(note)]);
    byId("record-try").hidden = record?.chip.model !== shownModel.model;
    if (dialog.open) return;
    opener = document.activeElement;
    dialog.show();
  },
});

// A large wafer takes a while, and the record stands without it.
const itsWafer = panel({
  followsLog: false,
  question: () => shown?.chip.cursor,
  load(_, signal) {
    const { why, x = null, model, lot, wafer } = shown?.chip ?? {};
    return x !== null && lot ? loadMap({ model, lot, wafer, test: why?.test }, signal) : null;
  },
  show: (map) => map && shown && draw(map),
});

function draw(map) {
  const { chip, model, weights } = shown;
  const die = map?.wafer === chip.wafer ? map.dies.find(({ x, y }) => x === chip.x && y === chip.y) : null;
  const [decision, ...lines] = verdict(chip, model, die);
  fill(byId("record-body"), [
    verdictBox(decision, ...lines),
    ...comparison(chip, model, map),
    ...contributions(weights, model),
    about(chip, model, die),
    scores(chip, model),
  ]);
  byId("record-try").onclick = () => {
    goTo({ page: "model" });
    tryScores(chip.scores, { logged: { decision, lines, version: chip.version } });
  };
}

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

// How far each test moved the probability, by the version that decided.
function weightsOf({ step, reason, model, version, scores }, signal) {
  if (step !== "chip" || !["below_threshold", "retest"].includes(reason)) return null;
  return call("trial", { model, version }, { body: { scores }, signal }).then(
    (answer) => answer.contributions,
    () => null,
  );
}

// The decision, and then its sentences. `die` is its place on the wafer as that now stands.
function verdict(chip, model, die) {
  const own = [
    ...reasons(chip, model),
    ...(chip.withdrawn ? ["Its file is withdrawn, so this does not count."] : []),
  ];
  if (chip.overruled)
    return ["reject", "The wafer step, or ink, rejected it later. The chip step had said:", ...own];
  if (chip.decision === "accept" && die && isAccepted(die) && !isGood(die))
    return ["reject", "Another test step rejected this die. This step said:", ...own];
  return [chip.decision, ...own];
}

function about(chip, model, die) {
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
    ["Failed test", blamed(chip).map(model.label).join(", ")],
    ["Tester", chip.passed !== null && (chip.passed ? "passed" : "failed")],
    [chip.rule ? "Bin" : "Tester's bin", chip.bin],
    ["Bin in the map", die?.map_bin],
    ["Outcome", stages.join(", ")],
    ["Datalog", chip.file],
    ["Decided", `${dateAndTime(chip.time)} by ${chip.model} ${chip.version}, at the ${chip.step} step`],
  ]);
}

// The failed tests come first, as they may be among a thousand.
function scores(chip, model) {
  const known = model.profiles.map(({ name }) => name).filter((test) => Object.hasOwn(chip.scores, test));
  const tests = new Set([...blamed(chip), ...known, ...Object.keys(chip.scores)]);
  const rows = [...tests].map((test) => {
    const [score, limits] = againstRange(chip.scores[test], null, model.limits[test] ?? []);
    const cells = [cell(model.labelWithUnit(test), "name"), cell(score, "number"), cell(limits)];
    return html("tr", { class: blamed(chip).includes(test) && "failed" }, ...cells);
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
