// What has happened to the chosen lot or wafer, in order, with the way to undo or withdraw.

import { callInTurn } from "./api.js";
import { askToUndo, askToWithdraw } from "./dispose.js";
import { byId, cell, fill, hint, html, quietButton, say, table } from "./dom.js";
import { panel } from "./panel.js";
import { reportHistory } from "./report.js";
import { count, dateAndTime, rounded } from "./text.js";
import { scope, view } from "./view.js";

let shown;

// The report is of the whole lot, whichever wafer is chosen. Limits come for one wafer at a time.
panel({
  pages: ["lot"],
  question: scope,
  async load({ model }, signal) {
    const ask = (more) => callInTurn("history", { model, lot: view.lot, ...more }, { signal });
    const lot = await ask({ limits: false });
    return { lot, chosen: view.wafer ? await ask({ wafer: view.wafer }) : lot };
  },
  show(answer, model, note) {
    reportHistory(answer?.lot);
    const basis = JSON.stringify([answer, note]);
    if (basis === shown) return;
    shown = basis;
    say("history-note", note ?? `${scope()}, the newest first`);
    fill(byId("history"), answer ? entriesOf(answer.chosen, model) : []);
  },
});

function entriesOf({ lot, runs, screenings, holds, dispositions, maps }, model) {
  const entries = [
    ...runs.map((run) => ofRun({ ...run, lot }, runs)),
    ...screenings.map((each) => entry(each, [each.limits?.length ? limits(each.limits, model) : ""])),
    ...holds.flatMap(ofHold),
    ...dispositions.map(ofDisposition),
    ...maps.map((map) => entry(map, [details(map.folder, map.account, checksum(map))])),
  ];
  return entries
    .reverse()
    .sort((a, b) => new Date(b.time) - new Date(a.time))
    .map(({ node }) => node);
}

const entry = ({ time, message }, more = [], button = "") => ({
  time,
  node: html(
    "li",
    { "data-key": `${time} ${message}` },
    html("time", { class: "hint" }, dateAndTime(time)),
    html("div", {}, html("p", {}, message), ...more),
    button,
  ),
});

const details = (...texts) => hint(texts.filter(Boolean).join(" · "));
const checksum = ({ sha256 }) => sha256 && `SHA-256 ${sha256}`;

function ofRun(run, runs) {
  const hasOtherContents = runs.some(({ path, sha256 }) => path === run.path && sha256 !== run.sha256);
  const withdraw = quietButton("Withdraw…", `Withdraw ${run.file}`, () =>
    askToWithdraw(run, hasOtherContents),
  );
  const tested = run.tested && `Tested ${dateAndTime(run.tested)}`;
  return entry(
    run,
    [details(tested, run.path, checksum(run))],
    run.path && run.state === "logged" ? withdraw : "",
  );
}

function ofHold({ id, time, cause, message, lapsed }) {
  const ended =
    lapsed && cause !== "manual" ? [entry({ time: lapsed, message: `Hold ${id} is no longer true.` })] : [];
  return [entry({ time, message: `Hold ${id}. ${message}` }), ...ended];
}

function ofDisposition(disposition) {
  const { id, time, action, message, reason, by, account, undone } = disposition;
  const said = html("p", {}, html("b", {}, by ? `${by}: ` : ""), reason);
  const undo = quietButton("Undo…", `Undo disposition ${id}`, () => askToUndo(disposition));
  return entry(
    { time, message: `Disposition ${id}. ${message}` },
    [said, details(account, undone && `Undone by disposition ${undone}`)],
    undone || action === "undo" ? "" : undo,
  );
}

function limits(rows, model) {
  const figure = (value) => cell(value === null ? "–" : rounded(value), "number");
  const cells = ({ test, site, source, dies, low, median, high }) => [
    cell(model.labelWithUnit(test), "name"),
    cell(site ?? "all"),
    cell(source),
    cell(count(dies), "number"),
    ...[low, median, high].map(figure),
  ];
  const headings = ["Test", "Site", "For", "Dies", "Low", "Median", "High"];
  return html("details", {}, html("summary", {}, "The limits"), table(headings, rows.map(cells)));
}
