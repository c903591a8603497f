// What can be done with the wafer that is drawn large: download its map, or dispose of it.
// A map is fetched, since a link could not carry the key.

import { send } from "./api.js";
import { askToHold, askToScrap } from "./dispose.js";
import { byId, html, say } from "./dom.js";
import { releaseWafer } from "./holds.js";
import { reloadPanels } from "./panel.js";
import { view } from "./view.js";

let shown;

// `entry` is one of /wafers, or nothing. The `file` is of the one drawn, if it has no name.
export function showDownload(entry, file) {
  byId("download").hidden = !entry;
  const basis = JSON.stringify([view.lot, entry, file]);
  if (basis === shown || !entry) return;
  shown = basis;
  const { wafer, state, no_map: noMap, map_fault: fault } = entry;
  const unwritten = fault && `Its map could not be written: ${fault}`;
  const isHeld = wafer && state === "held";
  say("download-note", isHeld ? "It is held, and gets no map until released." : (noMap ?? unwritten));
  const isOpen = wafer ? state !== "scrapped" : file;
  for (const [id, isOffered, onclick] of [
    // Unnamed wafers share one entry, so their holds are released from the list, file by file.
    ["release-wafer", wafer && state === "held", () => releaseWafer(wafer)],
    ["hold-wafer", isOpen, () => askToHold({ lot: view.lot, wafer, file })],
    ["scrap-wafer", isOpen, () => askToScrap({ lot: view.lot, wafer, file })],
  ])
    Object.assign(byId(id), { hidden: !isOffered, onclick });
  for (const button of byId("download").querySelectorAll("button[value]")) {
    button.disabled = Boolean(noMap);
    button.onclick = () =>
      download(wafer, button.value).catch((error) => say("download-note", error.message));
  }
}

async function download(wafer, format) {
  const response = await send("wafer-map", { model: view.model, lot: view.lot, wafer, format });
  const [, name] = response.headers.get("Content-Disposition").match(/filename="([^"]+)"/);
  await save(response, name);
  say("download-note", `Downloaded ${name}.`);
  reloadPanels(); // it is in the history
}

export async function save(response, name) {
  const href = URL.createObjectURL(await response.blob());
  html("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}
