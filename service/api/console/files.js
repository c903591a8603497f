// The files that `chipqa ingest` could not read. Their chips are in no lot.

import { call } from "./api.js";
import { byId, fill, hint, html, say } from "./dom.js";
import { panel } from "./panel.js";
import { count, dateAndTime } from "./text.js";

const MOST_FILES = 100;

panel({
  pages: ["lots"],
  load: ({ model }, signal) => call("files", { model, unreadable: true, limit: MOST_FILES }, { signal }),
  show(answer, _, note) {
    const files = answer?.files ?? [];
    const many = `${files.length === MOST_FILES ? "the newest " : ""}${count(files.length)}`;
    say("files-note", note ?? (files.length ? `${many}, whose chips are in no figure` : "none"));
    fill(byId("files"), files.map(entry));
  },
});

const entry = ({ path, time, cause }) =>
  html("li", {}, html("div", {}, html("code", {}, path), html("p", {}, cause), hint(dateAndTime(time))));
