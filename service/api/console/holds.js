// The open holds of the chosen lot, or else of every lot, and their release.

import { call } from "./api.js";
import { byId, fill, hint, html, pill, say } from "./dom.js";
import { panel, reloadPanels } from "./panel.js";
import { count, counted, dateAndTime, isSameName, lotAndWafer, words } from "./text.js";
import { linkTo, view } from "./view.js";

const MOST_RELEASED = 200;
const [dialog, form] = [byId("release"), byId("release-form")];
let openHolds = [];

export const causeOf = ({ cause, subject }) => (subject ? `${cause} ${subject}` : words(cause));

panel({
  pages: ["lots", "lot"],
  question: () => view.lot,
  async load({ model }, signal) {
    const ask = (released) => call("holds", { model, lot: view.lot, released }, { signal });
    const [open, released] = await Promise.all([ask(false), ask(true)]);
    return { open: open.holds, released: released.holds };
  },
  show(holds, _, note) {
    const { open = [], released = [] } = holds ?? {};
    openHolds = open;
    const placeOf = (hold) => JSON.stringify([hold.lot, hold.wafer, hold.file, hold.by_lot]);
    const places = [...Map.groupBy(open, placeOf)];
    if (view.lot) places.sort(([, [a]], [, [b]]) => inLotOrder(a, b));
    const where = view.lot ? "this lot" : "any lot";
    say("holds-note", note ?? (open.length ? `${count(open.length)} open` : `none open in ${where}`));
    fill(byId("holds"), places.map(openPlace));
    byId("release-all").hidden = !view.lot || places.length < 2;
    byId("release-all").onclick = () => askToRelease(places.flatMap(([, own]) => own));
    byId("released").hidden = !released.length;
    const newest = released.length > MOST_RELEASED ? `, of which these are the newest ${MOST_RELEASED}` : "";
    say("released-count", `${count(released.length)} released${newest}`);
    fill(byId("released-holds"), released.slice(0, MOST_RELEASED).map(releasedHold));
  },
});

// The lot's own come first, as they hold every wafer.
const inLotOrder = (a, b) =>
  b.by_lot - a.by_lot || (a.wafer ?? "").localeCompare(b.wafer ?? "", "en", { numeric: true });

const sentence = (hold) => html("p", {}, pill("held", words(hold.cause)), " ", hold.message);

// A wafer's holds are looked at, and mostly released, together.
function openPlace([key, holds]) {
  const [{ lot, wafer, file }] = holds;
  const name = lotAndWafer({ lot, wafer }) || (file ?? "");
  const release = { class: "quiet", "aria-label": `Release ${name}`, onclick: () => askToRelease(holds) };
  return html(
    "li",
    { "data-key": key },
    html("div", {}, ...holds.map(sentence)),
    lot ? linkTo({ lot, wafer: wafer ?? "" }, { "aria-label": `View ${name}` }, "View") : "",
    html("button", release, "Release…"),
  );
}

const releasedHold = ({ id, message, released, reason }) =>
  html(
    "li",
    { "data-key": id },
    html("div", {}, html("p", {}, message), hint(`Released ${dateAndTime(released)}: ${reason}`)),
  );

// The lot's own holds hold this wafer too. They start unticked, as others would ship with it.
export function releaseWafer(wafer) {
  const own = openHolds.filter((hold) => !hold.by_lot && isSameName(hold.wafer, wafer));
  const ofLot = openHolds.filter((hold) => hold.by_lot);
  askToRelease(own, ofLot);
}

// By their ids, so that a hold that arrives meanwhile is not released unseen.
function askToRelease(holds, ofLot = []) {
  const { model } = view;
  const box = (hold) =>
    html("input", { type: "checkbox", name: "hold", value: hold.id, checked: holds.includes(hold) && "" });
  const choice = (hold) => html("label", {}, box(hold), html("span", { class: "name" }, hold.message));
  form.reset();
  const warning = "The whole lot is held. Releasing that frees every wafer with no hold of its own.";
  const further = ofLot.length ? [hint(warning), ...ofLot.map(choice)] : [];
  byId("release-holds").replaceChildren(...holds.map(choice), ...further);
  say("release-problem", "");
  form.onchange();
  form.onsubmit = (event) => {
    event.preventDefault();
    release(model);
  };
  dialog.showModal();
}

const ticked = () => new FormData(form).getAll("hold").map(Number);

form.onchange = () => {
  say("release-confirm", `Release ${counted(ticked().length, "hold")}`);
  byId("release-confirm").disabled = !ticked().length;
};

async function release(model) {
  const reason = byId("reason").value.trim();
  if (!reason) return say("release-problem", "Say why it can be released.");
  byId("release-confirm").disabled = true;
  try {
    await call("holds/release", { model }, { body: { ids: ticked(), reason } });
    dialog.close();
    // The button that had the focus goes with its hold.
    (document.activeElement.closest(".card") ?? byId("holds-card")).focus({ preventScroll: true });
  } catch (error) {
    say("release-problem", error.message);
  }
  form.onchange();
  reloadPanels();
}

byId("release-cancel").onclick = () => dialog.close();
