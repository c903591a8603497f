// What training promised, beside what the chips' outcomes have shown.

import { byId, fill, html, say } from "./dom.js";
import { count, counted, percent } from "./text.js";
import { onViewChange, page, scope, view } from "./view.js";

const sources = { line: null, chosen: null };

// Outcomes come long after the newest chips, so unless some are chosen, these are of very many.
export function showLineOutcomes(watched, model, note) {
  sources.line = {
    ...watched,
    model,
    note,
    of: watched && `the line's newest ${counted(watched.chips, "chip")}`,
  };
  showOutcomes();
}

export function showChosenOutcomes(summary, model, note) {
  sources.chosen = { outcomes: summary?.outcomes, model, note, of: scope() };
  showOutcomes();
}

function showOutcomes() {
  const isChosen = page() === "lot" || (page() === "line" && view.span);
  const { outcomes, model, note, of } = sources[isChosen ? "chosen" : "line"] ?? {};
  if (!model) return;
  // They are held against the promise of the version that decided their chips.
  const promised = outcomes?.promised ?? model.evaluation;
  const promiser = promised?.version && promised.version !== model.version ? ` by ${promised.version}` : "";
  const unpromised = model.isLimitsOnly && !promiser ? "limits promise none" : "not measured";
  function tile(label, meaning, name, format) {
    const found = estimate(outcomes?.[name], format, "realised", outcomes ? whyUnknown(outcomes) : "");
    found.title = outcomes?.shares[name] ?? "";
    return html(
      "div",
      { class: "tile" },
      html("h3", {}, label, " ", html("span", { class: "hint" }, meaning)),
      estimate(promised?.[name], format, `promised${promiser}`, unpromised),
      found,
    );
  }
  fill(byId("risk"), [
    tile("Escape rate", "of bad chips accepted", "escape_rate", percent),
    tile("Overkill", "of good chips rejected", "overkill", percent),
    tile("Defective PPM", "among accepted chips", "dppm", count),
  ]);
  say("outcomes-note", note ?? `of ${of}: ${describe(outcomes)}`);
}

const estimate = (rate, format, source, whyNot) =>
  html(
    "div",
    {},
    html(
      "span",
      {},
      html("strong", {}, rate ? format(rate.value) : "–"),
      " ",
      html("span", { class: "hint" }, source),
    ),
    html("span", { class: "hint" }, rate ? `${format(rate.low)} to ${format(rate.high)}` : whyNot),
  );

function whyUnknown(outcomes) {
  if (!outcomes.known) return "no outcomes";
  return outcomes.good_rejected + outcomes.bad_rejected ? "too few outcomes" : "no reject outcomes";
}

function describe({ known, bad_accepted: escapes, good_rejected: overkill }) {
  if (!known) return "none has one yet";
  const lost = overkill ? ` and ${count(overkill)} good rejected` : "";
  return `${count(known)} known, with ${counted(escapes, "bad chip")} accepted${lost}`;
}

onViewChange(showOutcomes);
