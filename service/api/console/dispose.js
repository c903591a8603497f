// The dialog in which a person decides something, says why, and signs it.

import { call } from "./api.js";
import { byId, fill, hint, html, say } from "./dom.js";
import { reloadPanels } from "./panel.js";
import { capitalised, placeName } from "./text.js";
import { view } from "./view.js";

const [dialog, form] = [byId("dispose"), byId("dispose-form")];
const [confirm, cancel] = [byId("dispose-confirm"), byId("dispose-cancel")];

// `request(fields)` gives the body for the form as it is, or several, or null while there is nothing to send.
// `button` is the text that confirms, or gives it from that body.
export function ask({ title, parts, button, request, path = "dispositions", model = view.model, onDone }) {
  const body = () => request(new FormData(form));
  const [sent, warnings] = [new Set(), []]; // which outlast a failure halfway
  form.reset();
  form.by.value = localStorage.by ?? "";
  say("dispose-title", title);
  say("dispose-problem", "");
  byId("dispose-parts").replaceChildren(...parts);
  showWarnings([]);
  form.onchange = () => {
    confirm.disabled = cancel.disabled || !body();
    say("dispose-confirm", typeof button === "string" ? button : button(body()));
  };
  form.onsubmit = async (event) => {
    event.preventDefault();
    const [reason, by] = [form.reason.value.trim(), form.by.value.trim()];
    if (!reason || !by) return say("dispose-problem", reason ? "Say who you are." : "Say why.");
    localStorage.by = by;
    confirm.disabled = cancel.disabled = true;
    try {
      for (const each of [body()].flat().filter((own) => !sent.has(JSON.stringify(own)))) {
        const done = await call(path, { model }, { body: { ...each, reason, by }, seconds: 600 });
        sent.add(JSON.stringify(each));
        warnings.push(...(done.warnings ?? []));
      }
      onDone?.();
      if (warnings.length) showWarnings(warnings);
      else dialog.close();
    } catch (error) {
      say("dispose-problem", error.message);
    }
    cancel.disabled = false;
    form.onchange();
    reloadPanels();
  };
  form.onchange();
  dialog.showModal();
}

// Such as that a map which has gone out is now wrong. It stays until it is read.
function showWarnings(warnings) {
  form.hidden = warnings.length > 0;
  byId("dispose-done").hidden = !warnings.length;
  fill(
    byId("dispose-warnings"),
    warnings.map((text) => html("p", {}, text)),
  );
  if (warnings.length) byId("dispose-close").focus();
}

export const tickBox = (attributes, text) =>
  html(
    "label",
    {},
    html("input", { type: "checkbox", ...attributes }),
    html("span", { class: "name" }, text),
  );

// A lot with no wafer and no file stands for all of it.
function askAbout(action, { lot, wafer, file }, effect) {
  const what = wafer || file ? "wafer" : "whole lot";
  ask({
    title: `${capitalised(action)} ${placeName({ lot, wafer, file })}`,
    parts: [hint(effect)],
    button: `${capitalised(action)} the ${what}`,
    request: () => ({ action, lot, wafer, file }),
  });
}

export const askToHold = (place) => askAbout("hold", place, "It gets no map until a person releases it.");

export const askToScrap = (place) =>
  askAbout("scrap", place, "It gets no map, and no release lifts that. Only an undo, under History, does.");

// Of an unreadable `file`, or of a run in a history. Its path may have had other contents too.
export function askToWithdraw({ path, sha256, file, lot, wafer }, hasOtherContents = false) {
  const name = path.split(/[\\/]/).at(-1);
  const isPart = file && file !== name;
  const effect = "All will be as if it had not come, on every wafer that it has. It is not taken in again.";
  const wider = isPart
    ? `Withdraw all of ${name}, with whatever other wafers and lots it has`
    : hasOtherContents && "With its earlier and later contents, if it grew or was corrected";
  ask({
    title: `Withdraw ${file ?? name}`,
    parts: [hint(effect), wider ? tickBox({ name: "wider" }, wider) : ""],
    button: "Withdraw",
    request(fields) {
      const whole = { action: "withdraw", file: sha256 ?? path };
      if (isPart) return fields.has("wider") ? whole : { ...whole, file, lot, wafer };
      return fields.has("wider") ? { ...whole, file: path, lot, wafer } : whole;
    },
  });
}

export const askToUndo = ({ id, message }) =>
  ask({
    title: `Undo disposition ${id}`,
    parts: [html("p", {}, message), hint("It stays in the history, beside its undo.")],
    button: "Undo",
    request: () => ({ action: "undo", id }),
  });

cancel.onclick = byId("dispose-close").onclick = () => dialog.close();
dialog.onclose = () => {
  // What is sent cannot be called off, and its answer may be a warning.
  if (cancel.disabled) return dialog.showModal();
  // The button that had the focus may go with what it was for.
  (document.activeElement.closest(".card") ?? byId("holds-card")).focus({ preventScroll: true });
};
