// One wafer's large map, whose dies are reached by pointer or by keyboard, and its screens' rejects.

import { binOf, blamedTest, describeAxes, fateOf, fitted, inReadingOrder, isGood, squares } from "./dies.js";
import { byId, cell, fill, html, linkButton, say, setOptions, svg } from "./dom.js";
import { isPicking, showInk, toggle } from "./ink.js";
import { colourLegend, frame, onResize } from "./plot.js";
import { chosenTest } from "./tests.js";
import { count, counted, placeName, scoreText, verdict } from "./text.js";
import { onViewChange, page, setView, view } from "./view.js";

const MARGIN = { left: 44, top: 14, right: 14, bottom: 30 };
const FLAT_CLEARANCE = 6;
const TICK_ROOM = 52;
const MOST_LISTED = 200;
const HELP =
  "Click a die for its record, or use the arrow keys and Enter. N and P go to the next and previous reject.";
const [plot, colours] = [byId("wafer-map"), byId("colour")];
const pointer = svg("rect", { class: "pointer" });
let shown = null;
let pointed = null;

// With no `map`, the `note` says why.
export function showMap(map, model, colouring, note) {
  const ways = { "": "Reason", bin: "Bin", rule: "Rule", failed_test: "Failed test" };
  setOptions(
    colours,
    [...Object.entries(ways), ["score", `Score: ${model.labelWithUnit(chosenTest(model))}`]],
    view.colour,
  );
  // A lot's wafer whose dies have no places can still be disposed of.
  if (map) byId("wafer-card").hidden = !(map.dies.length || map.problem || (map.wafer && page() === "lot"));
  plot.toggleAttribute("hidden", map?.dies.length === 0);
  const isSameWafer = map && shown && placeName(map) === placeName(shown);
  shown = map?.dies.length ? { ...map, model, ...colouring } : null;
  const dies = shown?.dies ?? [];
  pointed = isSameWafer && pointed && dies.find((die) => die.x === pointed.x && die.y === pointed.y);
  const name = [page() === "line" && "the newest", shown && placeName(shown), counted(dies.length, "die")];
  say(
    "wafer-name",
    shown
      ? name.filter(Boolean).join(", ")
      : map?.wafer
        ? `wafer ${map.wafer} has no dies with x and y here`
        : note,
  );
  say("axes", shown && describeAxes(shown.geometry));
  byId("axes").classList.toggle("unknown", !(shown?.geometry.x_grows && shown.geometry.y_grows));
  fill(byId("wafer-legend"), colourLegend(shown?.legendOf(dies) ?? []));
  showScreened(dies.filter((die) => die.rule && die.rule !== "inked"));
  draw();
}

function showScreened(dies) {
  byId("screened-card").hidden = !dies.length;
  const some =
    dies.length > MOST_LISTED ? `${MOST_LISTED} of ${count(dies.length)} dies` : counted(dies.length, "die");
  say("screened-note", shown?.wafer ? `wafer ${shown.wafer}, ${some}` : some);
  const row = (die) =>
    html(
      "tr",
      { "data-key": die.cursor, onclick: () => open(die) },
      cell(linkButton(`${die.x}, ${die.y}`)),
      cell(die.chip_id ?? "–", "name"),
      cell(die.rule),
      cell(blamedTest(die) ? shown.model.label(blamedTest(die)) : "–", "name"),
    );
  fill(byId("screened"), dies.toSorted(inReadingOrder).slice(0, MOST_LISTED).map(row));
}

function draw() {
  if (!shown || !plot.clientWidth) {
    plot.replaceChildren();
    showInk(null);
    return say("die", "");
  }
  const { dies, colourOf } = shown;
  const layout = (shown.layout = fitted(shown, frame(plot, [0, 1], [0, 1], MARGIN).box, FLAT_CLEARANCE));
  const { box, width, height, corner, flat } = layout;

  // One die of every so many columns or rows names its coordinate, counting from that nearest 0.
  function ticks(line, axis, size) {
    const lines = [...new Map(dies.map((die) => [die[line], die])).values()];
    const [first, rough] = [nearest(lines, (die) => Math.abs(die[axis]))[line], TICK_ROOM / size];
    const every = rough > 2 ? 5 * Math.ceil(rough / 5) : Math.ceil(rough);
    return lines.filter((die) => (die[line] - first) % every === 0);
  }
  const label = (text, x, y, anchor) => svg("text", { x, y, "text-anchor": anchor }, text);

  plot.replaceChildren(
    ...ticks("column", "x", width).map((die) =>
      label(die.x, corner(die).x + width / 2, box.y + box.height + 24, "middle"),
    ),
    ...ticks("row", "y", height).map((die) =>
      label(die.y, box.x - 12, corner(die).y + height / 2 + 4, "end"),
    ),
    ...[...Map.groupBy(dies, colourOf)].map(([colour, some]) =>
      svg("path", { class: "dies", fill: colour, d: squares(some, layout) }),
    ),
    flat ? svg("polyline", { class: "flat", points: flat.join(" ") }, svg("title", {}, "The flat")) : "",
  );
  showInk(shown);
  point(pointed || opened());
}

const opened = () => view.record && shown?.dies.find((die) => die.cursor === view.record);

function point(die) {
  pointed = die;
  say("die", die ? describe(die) : isPicking() ? "" : HELP);
  if (!die || !shown.layout) return pointer.remove();
  const { width, height, corner } = shown.layout;
  for (const [name, value] of Object.entries({ ...corner(die), width, height }))
    pointer.setAttribute(name, value);
  if (!pointer.isConnected) plot.append(pointer);
}

function describe(die) {
  const { model } = shown;
  return [
    `x ${die.x}, y ${die.y}`,
    die.chip_id,
    verdict(isGood(die) ? "accept" : "reject"),
    binOf(die),
    die.rule ?? (!isGood(die) && fateOf(die)),
    blamedTest(die) && model.label(blamedTest(die)),
    view.colour === "score" && scoreText(die.score, model.unit(chosenTest(model))),
  ]
    .filter(Boolean)
    .join(" · ");
}

function open(die) {
  point(die);
  setView({ record: die.cursor });
}

const choose = (die) => (isPicking() ? toggle(die) : open(die));

const nearest = (dies, distance) =>
  dies.reduce((best, die) => (distance(die) < distance(best) ? die : best), dies[0]);

const distanceFrom = (across, down) => (die) => Math.hypot(die.across - across, die.down - down);

// The nearest die, if it is within a step: a finger is wider than most.
function dieAt({ clientX, clientY }) {
  if (!shown?.layout) return null;
  const [{ box, width, height }, { left, top }] = [shown.layout, plot.getBoundingClientRect()];
  const distance = distanceFrom(
    (clientX - left - box.x) / width - 0.5,
    (clientY - top - box.y) / height - 0.5,
  );
  const die = nearest(shown.dies, distance);
  return distance(die) <= 1 ? die : null;
}

// The next die that way. It leaves its row or column only where that ends, so that all can be reached.
function beside(from, right, down) {
  const ahead = (die) => right * (die.across - from.across) + down * (die.down - from.down);
  const aside = (die) => Math.abs(down * (die.across - from.across) + right * (die.down - from.down));
  const further = shown.dies.filter((die) => ahead(die) > 0);
  return nearest(further, (die) => ahead(die) + aside(die) * (shown.columns + shown.rows));
}

function nextReject(from, way) {
  const order = (a, b) => way * inReadingOrder(a, b);
  const rejects = shown.dies.filter((die) => !isGood(die)).sort(order);
  return rejects.find((die) => order(die, from) > 0) ?? rejects[0];
}

const MOVES = {
  ArrowLeft: (die) => beside(die, -1, 0),
  ArrowRight: (die) => beside(die, 1, 0),
  ArrowUp: (die) => beside(die, 0, -1),
  ArrowDown: (die) => beside(die, 0, 1),
  n: (die) => nextReject(die, 1),
  p: (die) => nextReject(die, -1),
};

const current = () =>
  pointed || nearest(shown.dies, distanceFrom((shown.columns - 1) / 2, (shown.rows - 1) / 2));

plot.addEventListener("keydown", (event) => {
  const move = MOVES[event.key] ?? MOVES[event.key.toLowerCase()];
  if (!shown || event.altKey || event.ctrlKey || event.metaKey || !(move || event.key === "Enter")) return;
  event.preventDefault();
  if (move) point(move(current()) ?? current());
  else choose(current());
});

plot.addEventListener("focus", () => shown && point(current()));

plot.onpointermove = (event) => {
  const die = dieAt(event);
  plot.classList.toggle("over-die", Boolean(die));
  if (die) point(die);
};

plot.onpointerleave = () => shown && document.activeElement !== plot && point(opened());

plot.onclick = (event) => {
  const die = dieAt(event);
  if (die) choose(die);
};

colours.onchange = () => setView({ colour: colours.value });
onViewChange(() => opened() && point(opened()));
onResize(plot, draw);
