// From a chip's record: the screens that would have stopped it, and the accepted dies like it.

import { call, send } from "./api.js";
import { ask } from "./dispose.js";
import { byId, cell, fill, hint, html, pill, table } from "./dom.js";
import { save } from "./download.js";
import { panel } from "./panel.js";
import { count, counted, percent, placeName, scoreText } from "./text.js";
import { linkTo } from "./view.js";

const SECONDS = 600; // every die of the log is measured
const MORE = 10; // times as many, to the server's limit
const MOST = 100_000;
let chip = null; // whose record is open
let limit = 0; // of the look-alikes, or 0 until a trace is asked for

const names = () => ({ model: chip.model, cursor: chip.cursor, limit });

const trace = panel({
  followsLog: false,
  question: () => [chip?.cursor, limit],
  load: (_, signal) => (chip && limit ? call("trace", names(), { signal, seconds: SECONDS }) : null),
  show(found, model, note) {
    byId("record-trace").disabled = !chip || limit > 0;
    byId("trace").hidden = !limit;
    fill(byId("trace"), [
      html("h2", {}, "Trace"),
      ...(found
        ? [html("p", {}, found.message), ...screens(found, model), ...alike(found)]
        : [hint(note ?? "")]),
    ]);
  },
});

export function offerTrace(shown) {
  if (shown?.cursor !== chip?.cursor) limit = 0;
  chip = shown;
  trace.update();
}

function list(more) {
  limit = more;
  trace.update();
}

function screens({ screens: found }, model) {
  const row = ({ rule, test, message, score, wafer_median: median, loss, chance, cut }) => {
    const [own, usual] = [score, median].map((value) => scoreText(value, model.unit(test)));
    const reads = score === null ? "" : ` It reads ${own}, and the median is ${usual}.`;
    const now = cut === null ? "" : ` The cut is now at ${Math.abs(cut).toFixed(2)}.`;
    return [
      html("td", { class: "name" }, html("strong", {}, rule), ` ${message}`, hint(reads + now)),
      cell(percent(loss), "number"),
      cell(percent(chance), "number"),
    ];
  };
  const meaning =
    "Of other good dies, a cut there would reject the loss; the chance is that one is as far on any test.";
  const rows = table(["Where it stands out", "Loss", "Chance"], found.map(row));
  return found.length ? [html("div", { class: "scroll" }, rows), hint(meaning)] : [];
}

function alike({ model, screens: signs, alike: dies, found, searched }) {
  if (!signs.length) return [];
  const row = (die) => {
    const place = { model, lot: die.lot, wafer: die.wafer, record: die.cursor };
    const name = [die.x !== null && `${die.x}, ${die.y}`, die.chip_id].filter(Boolean).join(" · ");
    const isStopped = ["held", "scrapped"].includes(die.state);
    return [
      html(
        "td",
        { class: "name" },
        placeName(placeOf(die)),
        " ",
        isStopped ? pill(die.state, die.state) : "",
      ),
      html(
        "td",
        { class: "name" },
        linkTo(place, {}, name || "unnamed"),
        die.outcome === "bad" ? " failed later" : "",
      ),
      cell(percent(die.likeness), "number"),
    ];
  };
  const inkable = dies.filter((die) => die.x !== null && (die.wafer || die.file));
  const button = (text, onclick) =>
    html("button", { class: "quiet", "data-key": text.slice(0, 3), onclick }, text);
  const which = dies.length < found ? `; the likest ${count(dies.length)} are listed` : "";
  return [
    html(
      "h2",
      {},
      "Alike ",
      html("span", { class: "hint" }, `${count(found)} of ${counted(searched, "accepted die")}${which}`),
    ),
    html(
      "div",
      { class: "heading" },
      dies.length ? button("Download the list", download) : "",
      inkable.length ? button("Ink…", () => askToInk(inkable, model)) : "",
      dies.length < found && limit < MOST ? button("List more", () => list(limit * MORE)) : "",
    ),
    dies.length ? html("div", { class: "scroll" }, table(["Of", "Die", "Likeness"], dies.map(row))) : "",
  ];
}

// A file says which wafer it is only where the lot and the wafer do not.
const placeOf = ({ lot, wafer, file }) => ({ lot, wafer, file: lot && wafer ? null : file });

const download = () =>
  send("trace", { ...names(), format: "csv" }, { seconds: SECONDS }).then(
    (response) => save(response, "alike.csv"),
    (error) => byId("trace").append(hint(error.message)),
  );

// One disposition for each wafer.
function askToInk(dies, model) {
  const least = html("input", { name: "least", type: "number", min: 0, max: 100, value: 50, required: "" });
  function requests(fields) {
    const chosen = dies.filter(({ likeness }) => likeness >= fields.get("least") / 100);
    const wafers = [...Map.groupBy(chosen, (die) => JSON.stringify(placeOf(die))).values()];
    return wafers.map((own) => ({ action: "ink", ...placeOf(own[0]), dies: own.map(({ x, y }) => [x, y]) }));
  }
  ask({
    title: "Ink the look-alikes",
    model,
    parts: [
      hint("Ink takes a die to bin 236, and recalls its wafer's map if that has gone out."),
      html("label", {}, "Of the listed dies, those with a likeness of at least (%) ", least),
    ],
    request: (fields) => (requests(fields).length ? requests(fields) : null),
    button: (bodies) =>
      `Ink ${counted((bodies ?? []).flatMap((body) => body.dies).length, "die")} of ${counted(bodies?.length ?? 0, "wafer")}`,
    onDone: trace.reload,
  });
}

byId("record-trace").onclick = () => list(100);
