// The public API, with a key asked for when the server wants one.

import { byId } from "./dom.js";

const dialog = byId("key-dialog");
let asking = null;

const STATIONS_KEY =
  "That is a station's key, which may only decide and screen. The console needs one of CHIPQA_API_KEYS.";

function askForKey(status) {
  asking ??= new Promise((resolve) => {
    const refused = status === 403 ? STATIONS_KEY : "That key was refused.";
    byId("key-hint").textContent = sessionStorage.apiKey ? refused : "It is kept in this tab only.";
    dialog.showModal();
    dialog.onclose = () => asking && dialog.showModal();
    byId("key-form").onsubmit = (event) => {
      event.preventDefault();
      // A header holds bytes, so the key goes as its UTF-8.
      sessionStorage.apiKey = String.fromCharCode(...new TextEncoder().encode(byId("key").value.trim()));
      event.target.reset();
      asking = null;
      dialog.close();
      resolve();
    };
  });
  return asking;
}

// Empty values are left out, and a list repeats its name.
export const queryString = (parameters) =>
  new URLSearchParams(
    Object.entries(parameters).flatMap(([name, values]) =>
      [values]
        .flat()
        .filter((value) => value != null && value !== "")
        .map((value) => [name, value]),
    ),
  ).toString();

export class NoAnswerError extends Error {
  message = "The server does not answer.";
}

// The response, unless it is a refusal.
export async function send(path, parameters = {}, { body, signal, seconds = 60 } = {}) {
  for (;;) {
    const key = sessionStorage.apiKey;
    const response = await fetch(`${path}?${queryString(parameters)}`, {
      method: body ? "POST" : "GET",
      headers: { ...(key && { "X-API-Key": key }), ...(body && { "Content-Type": "application/json" }) },
      body: JSON.stringify(body),
      signal: AbortSignal.any([AbortSignal.timeout(1000 * seconds), signal ?? []].flat()),
    }).catch(() => {
      throw new NoAnswerError();
    });
    if (response.ok || path === "health") return response;
    // The header comes with a missing or wrong key, and with a station's.
    if (!response.headers.has("WWW-Authenticate")) throw new Error(describe((await read(response)).detail));
    if (key === sessionStorage.apiKey) await askForKey(response.status);
  }
}

const read = (response) =>
  response.json().catch(() => {
    throw new Error(`The server's answer cannot be read (HTTP ${response.status}).`);
  });

export const call = (...request) => send(...request).then(read);

export const describe = (detail) =>
  Array.isArray(detail) ? detail.map((fault) => `${fault.loc.at(-1)}: ${fault.msg}`).join("; ") : detail;

// The server answers long queries one at a time. Sent together, they would only use up the
// browser's few connections, and leave none for the health check.
// One that `goesFirst` is for what the reader is looking at.
const waiting = [];
let isBusy = false;

export function callInTurn(path, parameters, options) {
  return new Promise((resolve, reject) => {
    waiting[options.goesFirst ? "unshift" : "push"](() =>
      call(path, parameters, options).then(resolve, reject),
    );
    takeTurns();
  });
}

async function takeTurns() {
  if (isBusy) return;
  isBusy = true;
  while (waiting.length) {
    await new Promise((go) => setTimeout(go)); // so that what follows from the last answer is in the queue
    await waiting.shift()();
  }
  isBusy = false;
}
