// A chip's record as it was logged. Nothing here decides it again.

import { call } from "./api.js";
import { byId, cell, hint, html, verdictBox } from "./dom.js";
import { withTests } from "./model.js";
import { panel } from "./panel.js";
import { dateAndTime, percent, rangeText, scoreText, thresholdText, words } from "./text.js";
import { tryScores } from "./trial.js";

const dialog = byId("record");
let latest = null;

// `loading` is the chip, or a promise of it.
export async function showRecord(loading, shownModel) {
  const mine = (latest = {});
  byId("record-body").replaceChildren(hint("Loading…"));
  byId("record-try").hidden = true;
  dialog.show();
  let parts;
  try {
    const chip = await loading;
    const model = await deciderOf(chip, shownModel);
    if (mine !== latest) return;
    parts = [...facts(chip, model), scores(chip, model)];
    byId("record-try").hidden = chip.model !== shownModel.model;
    byId("record-try").onclick = () => {
      dialog.close();
      byId("trial-form").scrollIntoView({ behavior: "smooth", block: "center" });
      tryScores(chip.scores);
    };
  } catch (error) {
    parts = [hint(error.message)];
  }
  if (mine === latest) byId("record-body").replaceChildren(...parts);
}

// The limits are those of the version that decided. If that is gone, none are shown.
async function deciderOf({ model, version }, shownModel) {
  if (model === shownModel.model && version === shownModel.version) return shownModel;
  const gone = { tests: [], fitted_tests: [], profiles: [], ranking: [] };
  return call("model", { model, version }).then(withTests, () => ({
    ...withTests(gone),
    isLimitsOnly: false,
  }));
}

function facts(chip, model) {
  const failed = chip.failed_test && model.label(chip.failed_test);
  const metLimits = model.isLimitsOnly && chip.decision === "accept";
  const chance =
    chip.probability !== null &&
    !metLimits &&
    `${percent(chip.probability)}, against a threshold of ${thresholdText(chip.threshold)}`;
  const rows = [
    ["Chip", chip.chip_id],
    ["Lot", chip.lot],
    ["Wafer", chip.wafer],
    ["x, y", chip.x === null && chip.y === null ? null : `${chip.x ?? "–"}, ${chip.y ?? "–"}`],
    ["Site", chip.site],
    ["Station", chip.station],
    ["Failed test", failed],
    ["Likely good", chance],
    [
      "Outcome",
      chip.outcomes.map(({ stage, good }) => `${good ? "good" : "bad"}${stage && ` at ${stage}`}`).join(", "),
    ],
    ["Decided", `${dateAndTime(chip.time)} by ${chip.model} ${chip.version}`],
  ].filter(([, text]) => text);
  return [
    verdictBox(chip.decision, metLimits ? "within limits" : words(chip.reason)),
    html("dl", {}, ...rows.flatMap(([name, text]) => [html("dt", {}, name), html("dd", {}, text)])),
  ];
}

// The failed test comes first, as it may be one of a thousand.
function scores(chip, model) {
  const known = model.profiles.map(({ name }) => name).filter((test) => Object.hasOwn(chip.scores, test));
  const tests = new Set(
    [chip.failed_test, ...known, ...Object.keys(chip.scores)].filter((test) => test !== null),
  );
  const rows = [...tests].map((test) =>
    html(
      "tr",
      { class: test === chip.failed_test ? "failed" : "" },
      cell(model.labelWithUnit(test)),
      cell(scoreText(chip.scores[test]), { class: "number", title: chip.scores[test] ?? "no reading" }),
      cell(rangeText(model.profile(test)?.low_limit, model.profile(test)?.high_limit)),
    ),
  );
  const head = html(
    "tr",
    {},
    html("th", {}, "Test"),
    html("th", { class: "number" }, "Score"),
    html("th", {}, "Limits"),
  );
  return html("table", {}, html("thead", {}, head), html("tbody", {}, ...rows));
}

panel({ show: () => dialog.close() });
byId("record-close").onclick = () => dialog.close();
addEventListener("keydown", (event) => event.key === "Escape" && dialog.close());
