// The files that `chipqa ingest` could not read. Their chips are in no lot, and may be of any model.

import { call } from "./api.js";
import { askToWithdraw } from "./dispose.js";
import { byId, fill, hint, html, quietButton, say } from "./dom.js";
import { panel } from "./panel.js";
import { count, dateAndTime } from "./text.js";

const MOST_FILES = 100;

panel({
  pages: ["lots"],
  load: (_, signal) => call("files", { unreadable: true, limit: MOST_FILES }, { signal }),
  show(answer, _, note) {
    const files = answer?.files ?? [];
    const many = `${files.length === MOST_FILES ? "the newest " : ""}${count(files.length)}`;
    say("files-note", note ?? (files.length ? `${many}, whose chips are in no figure` : "none"));
    fill(byId("files"), files.map(entry));
  },
});

const entry = (file) =>
  html(
    "li",
    {},
    html("div", {}, html("code", {}, file.path), html("p", {}, file.cause), hint(dateAndTime(file.time))),
    quietButton("Withdraw…", `Withdraw ${file.path}`, () => askToWithdraw(file)),
  );
