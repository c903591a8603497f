// A released wafer's map, as a file. It is fetched, since a link could not carry the key.

import { send } from "./api.js";
import { byId, html, say } from "./dom.js";
import { releaseWafer } from "./holds.js";
import { view } from "./view.js";

let shown;

// `entry` is one of /wafers, or nothing.
export function showDownload(entry) {
  byId("download").hidden = !entry;
  const basis = JSON.stringify([view.lot, entry]);
  if (basis === shown) return;
  shown = basis;
  const whyNot = entry?.state === "held" ? "It is held, and gets no map until released." : entry?.no_map;
  say(
    "download-note",
    whyNot?.replace(/^./, (first) => first.toUpperCase()),
  );
  byId("release-wafer").hidden = entry?.state !== "held";
  byId("release-wafer").onclick = () => releaseWafer(entry.wafer);
  for (const button of byId("download").querySelectorAll("button[value]")) {
    button.disabled = Boolean(entry?.no_map);
    button.onclick = () =>
      download(entry.wafer, button.value).catch((error) => say("download-note", error.message));
  }
}

async function download(wafer, format) {
  const response = await send("wafer-map", { model: view.model, lot: view.lot, wafer, format });
  const [, name] = response.headers.get("Content-Disposition").match(/filename="([^"]+)"/);
  const href = URL.createObjectURL(await response.blob());
  html("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
  say("download-note", `Downloaded ${name}.`);
}
