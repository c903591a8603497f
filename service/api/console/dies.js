// A wafer's dies, laid out as its shipped map is: seen from above, and not turned.

import { callInTurn } from "./api.js";
import { words } from "./text.js";

const MOST_OBLONG = 3; // dies of no known size are stretched until the wafer is round, within this
const GAP_FROM = 5; // pixels: smaller dies touch, or there would be more gap than die

export const isAccepted = (die) => ["above_threshold", "tester_pass"].includes(die.reason);

// Its map knows the other steps' results too.
export const isGood = (die) => isAccepted(die) && die.map_good !== false;

export const fateOf = (die) => {
  if (isAccepted(die)) return isGood(die) ? "accepted" : "rejected at another step";
  return words(die.reason);
};

export const blamedTest = (die) => die.failed_test ?? die.blamed_test;

// The map's bin is the one that counts. Until there is one, a reject may still have a tester's good bin.
export function binOf(die) {
  if (die.map_bin !== null) return `bin ${die.map_bin}`;
  return die.bin === null ? null : `${die.rule ? "" : "tester's "}bin ${die.bin}`;
}

// Each die gains its place `across` from the left and `down` from the top. Where the axes are
// unknown, x grows to the right and y downwards.
export async function loadMap(query, signal, goesFirst = true) {
  const { dies: lists, ...map } = await callInTurn("wafer-map", query, { signal, goesFirst });
  const extent = (places) => places.reduce((most, place) => Math.max(most, place + 1), 0);
  const [columns, rows, fields] = [extent(lists.column), extent(lists.row), Object.keys(lists)];
  const dies = lists.x.map((_, n) => {
    const die = {};
    for (const field of fields) die[field] = lists[field][n];
    die.across = map.geometry.x_grows === "left" ? columns - 1 - die.column : die.column;
    die.down = map.geometry.y_grows === "up" ? rows - 1 - die.row : die.row;
    return die;
  });
  return { ...map, dies, columns, rows };
}

export const inReadingOrder = (a, b) => a.down - b.down || a.across - b.across;

// The largest drawing that fits in the middle of `room`: its `box`, a die's size and `corner`, and
// the two ends of the `flat`, which lies `clearance` outside the box.
export function fitted({ columns, rows, geometry }, room, clearance) {
  const round = Math.min(Math.max(rows / columns, 1 / MOST_OBLONG), MOST_OBLONG);
  const shape = geometry.die_width && geometry.die_height ? geometry.die_width / geometry.die_height : round;
  const height = Math.min(room.height / rows, room.width / columns / shape);
  const width = shape * height;
  const size = { width: columns * width, height: rows * height };
  const [x, y] = [room.x + (room.width - size.width) / 2, room.y + (room.height - size.height) / 2];

  const along = (start, length) => [start + 0.38 * length, start + 0.62 * length];
  const level = (at) => along(x, size.width).map((end) => [end, at]);
  const upright = (at) => along(y, size.height).map((end) => [at, end]);
  const flats = {
    up: level(y - clearance),
    down: level(y + size.height + clearance),
    left: upright(x - clearance),
    right: upright(x + size.width + clearance),
  };
  const corner = (die) => ({ x: x + die.across * width, y: y + die.down * height });
  return { box: { x, y, ...size }, width, height, corner, flat: flats[geometry.flat] };
}

// One path for many dies, as an element for each would be slow on a large wafer.
export function squares(dies, { width, height, corner }) {
  const gap = Math.min(width, height) >= GAP_FROM ? 1 : 0;
  const square = ({ x, y }) => `M${x} ${y}h${width - gap}v${height - gap}h${gap - width}z`;
  return dies.map((die) => square(corner(die))).join("");
}

export function describeAxes({ x_grows: x, y_grows: y, flat }) {
  const side = { up: "at the top", down: "at the bottom", left: "on the left", right: "on the right" }[flat];
  const growing = `x grows to the ${x ?? "right"} and y ${y ?? "down"}wards`;
  if (!x || !y) return `The axes are not stated, so this may be mirrored or turned. As drawn, ${growing}.`;
  return `From above, ${growing}; the flat is ${side ?? "not stated"}.`;
}
