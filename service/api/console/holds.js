// The open holds of the chosen lot, or else of every lot, and their release.

import { call } from "./api.js";
import { ask, askToScrap, tickBox } from "./dispose.js";
import { byId, fill, hint, html, pill, quietButton, say } from "./dom.js";
import { panel } from "./panel.js";
import { count, counted, dateAndTime, isSameName, percent, placeName, words } from "./text.js";
import { linkTo, view } from "./view.js";

const OF_FAILURES = ["yield", "test", "bin"]; // three views of the same failed dies, the plainest first
let openHolds = [];

// The holds that are one event for a person, each list with its plainest hold first.
export function eventsOf(holds) {
  const rank = ({ cause }) => OF_FAILURES.indexOf(cause);
  const eventOf = (hold) => (rank(hold) < 0 ? hold.id : `${placeOf(hold)} ${hold.model}`);
  return [...Map.groupBy(holds, eventOf).values()].map((own) => own.toSorted((a, b) => rank(a) - rank(b)));
}

const placeOf = (hold) => JSON.stringify([hold.lot, hold.wafer, hold.file, hold.by_lot]);

export const causeOf = ({ cause, subject }, model) =>
  subject ? `${cause} ${["test", "shift"].includes(cause) ? model.label(subject) : subject}` : words(cause);

panel({
  pages: ["lots", "lot"],
  question: () => view.lot,
  load: ({ model }, signal) => call("holds", { model, lot: view.lot }, { signal }),
  show(answer, model, note) {
    openHolds = answer?.holds ?? [];
    const places = [...Map.groupBy(openHolds, placeOf)];
    if (view.lot) places.sort(([, [a]], [, [b]]) => inLotOrder(a, b));
    const none = `none open in ${view.lot ? "this lot" : "any lot"}`;
    say("holds-note", note ?? (places.length ? `${count(eventsOf(openHolds).length)} open` : none));
    fill(
      byId("holds"),
      places.map(([key, holds]) => heldPlace(key, holds, model)),
    );
    byId("release-all").hidden = !view.lot || places.length < 2;
    byId("release-all").onclick = () => askToRelease(places.flatMap(([, own]) => own));
  },
});

// The lot's own come first, as they hold every wafer.
const inLotOrder = (a, b) =>
  b.by_lot - a.by_lot || (a.wafer ?? "").localeCompare(b.wafer ?? "", "en", { numeric: true });

// A wafer's holds are looked at, and mostly released, together.
function heldPlace(key, holds, model) {
  const [{ lot, wafer, file, by_lot: isLot }] = holds;
  const name = placeName(holds[0]);
  const canScrap = isLot || wafer || file; // or else the lot's name would stand for its wafers too
  return html(
    "li",
    { "data-key": key },
    html("div", {}, ...eventsOf(holds).flatMap((event) => describe(event, model))),
    lot ? linkTo({ lot, wafer: wafer ?? "" }, { "aria-label": `View ${name}` }, "View") : "",
    quietButton("Release…", `Release ${name}`, () => askToRelease(holds)),
    canScrap ? quietButton("Scrap…", `Scrap ${name}`, () => askToScrap(holds[0])) : "",
  );
}

function describe(event, model) {
  const [first, ...others] = event;
  const since = `Since ${dateAndTime(event.map(({ time }) => time).sort()[0]).slice(0, -3)}.`;
  const { yield_now: now, first_pass_yield: before } = first;
  const retested =
    now === before ? "" : ` The yield is now ${percent(now)}, from ${percent(before)} before retests.`;
  const more = html(
    "details",
    {},
    html("summary", {}, `With ${others.map((hold) => causeOf(hold, model)).join(", ")}`),
    ...others.map(({ message }) => html("p", {}, message)),
  );
  return [
    html(
      "p",
      {},
      pill("held", words(first.cause)),
      ` ${first.message} `,
      html("span", { class: "hint" }, since, retested),
    ),
    others.length ? more : "",
  ];
}

// The lot's own holds hold this wafer too. They start unticked, as others would ship with it.
export function releaseWafer(wafer) {
  const own = openHolds.filter((hold) => !hold.by_lot && isSameName(hold.wafer, wafer));
  const ofLot = openHolds.filter((hold) => hold.by_lot);
  askToRelease(own, ofLot);
}

// By their ids, so that a hold that arrives meanwhile is not released unseen.
function askToRelease(holds, ofLot = []) {
  const box = (hold) =>
    tickBox({ name: "hold", value: hold.id, checked: holds.includes(hold) && "" }, hold.message);
  const warning = "The whole lot is held. Releasing that frees every wafer with no hold of its own.";
  ask({
    title: "Release holds",
    parts: [
      hint(
        "A release lets a wafer ship, once neither it nor its lot is held. To stop it for good, scrap it.",
      ),
      ...holds.map(box),
      ...(ofLot.length ? [hint(warning), ...ofLot.map(box)] : []),
    ],
    path: "holds/release",
    request: (fields) => (fields.has("hold") ? { ids: fields.getAll("hold").map(Number) } : null),
    button: (body) => `Release ${counted(body?.ids.length ?? 0, "hold")}`,
  });
}
