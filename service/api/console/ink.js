// Picking dies on the large map, to ink them.

import { inReadingOrder, isGood, squares } from "./dies.js";
import { ask } from "./dispose.js";
import { byId, hint, html, say, svg } from "./dom.js";
import { counted, placeName } from "./text.js";
import { view } from "./view.js";

const LEAST_DRAG = 4; // pixels; less is a click
const plot = byId("wafer-map");
const [marks, outline] = [svg("path", { class: "picked" }), svg("path", { class: "dragged" })];
let map = null;
let owner = null; // the wafer whose dies are being picked
let picked = null; // their places, or null while a click opens a die
let drag = null;

const placeOf = ({ x, y }) => `${x},${y}`;
const pickedDies = () => map?.dies.filter((die) => picked.has(placeOf(die))) ?? [];

export const isPicking = () => picked !== null;

// After each drawing of the map. What is picked outlasts a refresh, but not its wafer.
export function showInk(shown) {
  map = shown;
  const own = JSON.stringify([view.model, view.lot, shown?.wafer, shown?.file]);
  if (shown && own !== owner) [owner, picked] = [own, null];
  const dies = picked && pickedDies();
  Object.assign(byId("ink-start"), { hidden: !(map?.wafer || map?.file), disabled: isPicking() });
  byId("ink").hidden = !map || !isPicking();
  plot.classList.toggle("picking", isPicking());
  if (!map || !dies) return marks.remove();
  say("ink-confirm", `Ink ${counted(dies.length, "die")}…`);
  byId("ink-confirm").disabled = !dies.length;
  marks.setAttribute("d", squares(dies, map.layout));
  plot.append(marks);
}

function setPicked(next) {
  picked = next;
  showInk(map);
}

function pick(dies, isPicked) {
  for (const die of dies) picked[isPicked ? "add" : "delete"](placeOf(die));
  showInk(map);
}

export const toggle = (die) => pick([die], !picked.has(placeOf(die)));

// In pixels of the plot.
function pointOf({ clientX, clientY }) {
  const { left, top } = plot.getBoundingClientRect();
  return { x: clientX - left, y: clientY - top };
}

// The dies that the box between two points touches, or only those on the line between them.
function diesBetween(from, to, isLine) {
  const { width, height, corner } = map.layout;
  const [right, down] = [to.x - from.x, to.y - from.y];
  const touches = (start, size, a, b) => start <= Math.max(a, b) && start + size > Math.min(a, b);
  const isCrossed = ({ x, y }) =>
    Math.abs(right * (y + height / 2 - from.y) - down * (x + width / 2 - from.x)) <=
    (Math.abs(right) * height + Math.abs(down) * width) / 2;
  return map.dies.filter((die) => {
    const at = corner(die);
    return (
      touches(at.x, width, from.x, to.x) && touches(at.y, height, from.y, to.y) && (!isLine || isCrossed(at))
    );
  });
}

plot.addEventListener("pointerdown", (event) => {
  drag = map && isPicking() && event.button === 0 ? { from: pointOf(event), hasMoved: false } : null;
  if (drag) plot.setPointerCapture(event.pointerId);
});

plot.addEventListener("pointermove", (event) => {
  if (!drag || !plot.hasPointerCapture(event.pointerId)) return;
  const [{ x, y }, to] = [drag.from, pointOf(event)];
  drag.hasMoved ||= Math.hypot(to.x - x, to.y - y) >= LEAST_DRAG;
  outline.setAttribute(
    "d",
    event.shiftKey ? `M${x} ${y}L${to.x} ${to.y}` : `M${x} ${y}H${to.x}V${to.y}H${x}z`,
  );
  if (drag.hasMoved) plot.append(outline);
});

plot.addEventListener("pointerup", (event) => {
  if (!drag?.hasMoved || !map || !isPicking()) return;
  const [first] = diesBetween(drag.from, drag.from);
  pick(diesBetween(drag.from, pointOf(event), event.shiftKey), !(first && picked.has(placeOf(first))));
});

plot.addEventListener("lostpointercapture", () => outline.remove());
// A drag ends in a click too.
plot.addEventListener("click", (event) => drag?.hasMoved && event.stopImmediatePropagation());

byId("ink-start").onclick = () => {
  setPicked(new Set());
  plot.focus({ preventScroll: true });
};
byId("ink-cancel").onclick = () => setPicked(null);

byId("ink-confirm").onclick = () => {
  const dies = pickedDies().sort(inReadingOrder);
  const place = { lot: map.lot, wafer: map.wafer, file: map.file };
  const effect = `This takes ${counted(dies.filter(isGood).length, "good die")} to bin 236. No retest lifts ink.`;
  ask({
    title: `Ink ${counted(dies.length, "die")} of ${placeName(place)}`,
    parts: [hint(effect), html("p", {}, dies.map(({ x, y }) => `(${x}, ${y})`).join(" "))],
    button: `Ink ${counted(dies.length, "die")}`,
    request: () => ({ action: "ink", ...place, dies: dies.map(({ x, y }) => [x, y]) }),
    onDone: () => setPicked(null),
  });
};
