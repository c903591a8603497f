// A lot's wafers as small maps, and the choice of the one that is drawn large.

import { call, callInTurn } from "./api.js";
import { colouring } from "./colours.js";
import { fitted, isAccepted, isGood, loadMap } from "./dies.js";
import { byId, fill, html, pill, say, setOptions } from "./dom.js";
import { showDownload } from "./download.js";
import { LOADING, panel, reloadPanels } from "./panel.js";
import { colourLegend } from "./plot.js";
import { reportWafers } from "./report.js";
import { stateOf } from "./shipping.js";
import { chosenTest } from "./tests.js";
import { count, counted, isSameName, percent, total } from "./text.js";
import { linkTo, page, setView, view } from "./view.js";
import { showMap } from "./wafer.js";

const SIDE = 152; // of a small map, in the canvas's pixels
const MARGIN = 7;
const REDRAW_MS = 400; // while the maps arrive
const PILLS = { scrapped: "reject", released: "plain" }; // the other states need a person
const lot = { wafers: null, maps: new Map(), model: null, note: "", usual: undefined };

const scoredTest = (model) => (view.colour === "score" ? chosenTest(model) : null);

// On the line's page, the newest wafer is the only one.
panel({
  pages: ["line"],
  question: (model) => [view.colour, scoredTest(model)],
  load: (model, signal) => loadMap({ model: model.model, test: scoredTest(model) }, signal),
  show(map, model, note) {
    showMap(map, model, colouring(view.colour, map?.dies ?? [], model), note);
    showDownload(null);
  },
});

panel({
  pages: ["lot"],
  question: () => view.lot,
  load: ({ model }, signal) => callInTurn("wafers", { model, lot: view.lot }, { signal, goesFirst: true }),
  show(answer, model, note) {
    if (answer && JSON.stringify(answer.wafers) === JSON.stringify(lot.wafers)) return;
    Object.assign(lot, { wafers: answer?.wafers, model, note });
    if (answer) {
      // It stays as it is, so that a release does not change the map under the reader's eyes.
      lot.usual ??= (answer.wafers.find(({ state }) => state === "held") ?? answer.wafers[0])?.wafer;
    } else {
      Object.assign(lot, { maps: new Map(), usual: undefined });
      say("screen-note", "");
    }
    say("lot-name", `Lot ${view.lot}`);
    say("lot-facts", answer?.wafers.length > 0 && lotFacts(answer.wafers, model));
    showWafers();
    if (answer) maps.reload();
  },
});

const chosen = () => lot.wafers?.find(({ wafer }) => isSameName(wafer, view.wafer || (lot.usual ?? null)));

// A map is fetched again only if its wafer's figures have changed, or it is the large one.
const maps = panel({
  pages: ["lot"],
  question: (model) => [view.lot, scoredTest(model)],
  async load(model, signal) {
    let drawnAt = -Infinity;
    for (const entry of new Set([chosen() ?? [], lot.wafers ?? []].flat())) {
      const basis = JSON.stringify(entry);
      if (lot.maps.get(entry.wafer)?.basis === basis && entry !== chosen()) continue;
      const query = { model: model.model, lot: view.lot, wafer: entry.wafer, test: scoredTest(model) };
      const map = await loadMap(query, signal, entry === chosen()).catch((error) => ({
        dies: [],
        problem: error.message,
      }));
      if (signal.aborted) return;
      // Parts on no wafer cannot be asked for by name, and the answer may be of a wafer.
      const isOther = entry.wafer === null && map.wafer;
      if (map.problem && lot.maps.has(entry.wafer)) continue;
      lot.maps.set(entry.wafer, { ...map, ...(isOther && { dies: [] }), basis: !map.problem && basis });
      if (performance.now() - drawnAt > REDRAW_MS) {
        showWafers();
        drawnAt = performance.now();
      }
    }
    return lot.maps;
  },
  show(found) {
    if (!found) lot.maps = new Map();
    showWafers();
  },
});

function showWafers() {
  if (page() !== "lot" || !lot.model) return;
  const wafers = lot.wafers ?? [];
  const dies = [...lot.maps.values()].flatMap((map) => map.dies);
  const colours = colouring(view.colour, dies, lot.model);
  say("wafers-note", lot.note ?? describe(wafers));
  fill(byId("wafers"), wafers.map(tile));
  wafers.forEach(({ wafer }, n) =>
    draw(byId("wafers").children[n].querySelector("canvas"), lot.maps.get(wafer), colours),
  );
  fill(byId("wafers-legend"), colourLegend(wafers.length > 1 && dies.length ? colours.legendOf(dies) : []));

  const names = new Set([...wafers.map(({ wafer }) => wafer), view.wafer].filter(Boolean));
  setOptions(
    byId("wafer"),
    [["", "Whole lot"], ...[...names].map((name) => [name, `Wafer ${name}`])],
    view.wafer,
  );
  byId("screen").hidden = !wafers.some(({ state }) => state === "unscreened");

  const map = lot.maps.get(chosen()?.wafer);
  const isAbsent = lot.wafers && !chosen();
  showMap(isAbsent ? { dies: [] } : map, lot.model, colours, map?.problem ?? lot.note ?? LOADING);
  showDownload(chosen(), map?.dies.length ? map.file : null);
  reportWafers(wafers.every(({ wafer }) => lot.maps.has(wafer)) ? wafers : null);
}

function lotFacts(wafers, { model }) {
  const sum = (field) => total(wafers, (entry) => entry[field]);
  const [chips, inked] = [sum("chips"), sum("inked")];
  if (!chips) return `Only its other steps are in, and nothing for model ${model}.`;
  const isOfSteps = wafers.some(
    ({ chips, accepted, good }) => !chips || (good !== null && good !== accepted),
  );
  return [
    `${counted(chips, "chip")} by model ${model}`,
    `yield ${percent(sum("accepted") / chips)}${isOfSteps ? " at this step" : ""}`,
    `screen loss ${percent(sum("screened") / chips)}`,
    ...(inked ? [`${count(inked)} inked`] : []),
  ].join(" · ");
}

function describe(wafers) {
  if (!wafers.length) return "this model has decided no chips in this lot";
  const states = Map.groupBy(wafers, stateOf);
  const note = [...states]
    .map(([state, some]) => `${count(some.length)} ${state.replace("no map", "with no map")}`)
    .join(", ");
  const unjudged = total(wafers, ({ unscreened }) => unscreened);
  return unjudged ? `${note}; the screens could not judge ${counted(unjudged, "accepted chip")}` : note;
}

// Its yield is that of its picture, which shows the other steps' rejects too.
function tile(entry) {
  const { wafer, chips, accepted, screened } = entry;
  const elsewhere = lot.maps.get(wafer)?.dies.filter((die) => isAccepted(die) && !isGood(die)).length;
  const [good, state] = [accepted - (elsewhere ?? 0), stateOf(entry)];
  const title = `${count(good)} of ${counted(chips, "chip")} good, ${count(screened)} rejected by the screens`;
  return linkTo(
    { lot: view.lot, wafer: wafer ?? "" },
    { "data-key": wafer, "aria-current": String(entry === chosen()), title },
    html("canvas", { width: SIDE, height: SIDE }),
    html(
      "span",
      { class: "name" },
      html("b", {}, wafer ?? "No wafer"),
      chips ? ` ${percent(good / chips)}` : " at other steps",
    ),
    state === "ready" ? "" : pill(PILLS[state] ?? "held", state),
  );
}

function draw(canvas, map, { colourOf }) {
  const pen = canvas.getContext("2d");
  pen.clearRect(0, 0, SIDE, SIDE);
  canvas.hidden = map?.dies.length === 0;
  if (!map?.dies.length) return;
  const room = { x: MARGIN, y: MARGIN, width: SIDE - 2 * MARGIN, height: SIDE - 2 * MARGIN };
  const { width, height, corner, flat } = fitted(map, room, MARGIN / 2 + 1);
  for (const die of map.dies) {
    const { x, y } = corner(die);
    pen.fillStyle = colourOf(die);
    pen.fillRect(Math.round(x), Math.round(y), Math.ceil(width), Math.ceil(height));
  }
  pen.lineWidth = 3;
  if (flat) pen.stroke(new Path2D(`M${flat.join("L")}`));
}

// Stations send a wafer chip by chip, and only they or a person know when it is complete.
byId("screen").onclick = async () => {
  const { model, lot: name } = view;
  const report = (text) => name === view.lot && say("screen-note", text);
  if (!confirm(`Screen lot ${name} now? Its wafers should be complete.`)) return;
  report("Screening…");
  try {
    const { chips, screened, holds } = await call("screen", { model }, { body: { lot: name }, seconds: 600 });
    report(
      `Screened ${counted(chips, "chip")}: ${counted(screened, "reject")} and ${counted(holds.length, "hold")}.`,
    );
  } catch (error) {
    report(error.message);
  }
  reloadPanels();
};

byId("wafer").onchange = (event) => setView({ wafer: event.target.value, record: "" });

// A wafer that is chosen while the maps arrive goes to the head of the queue.
panel({
  pages: ["lot"],
  question: () => [view.wafer, view.colour],
  show() {
    showWafers();
    if (chosen() && !lot.maps.has(chosen().wafer)) maps.reload();
  },
});
