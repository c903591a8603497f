// The public API, with a key asked for when the server wants one.

import { byId } from "./dom.js";

const dialog = byId("key-dialog");
let asking = null;

function askForKey() {
  asking ??= new Promise((resolve) => {
    byId("key-hint").textContent = sessionStorage.apiKey
      ? "That key was refused."
      : "It is kept in this tab only.";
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

export async function call(path, parameters = {}, body = undefined) {
  const given = Object.entries(parameters).flatMap(([name, values]) =>
    [values].flat().filter((value) => value != null && value !== "").map((value) => [name, value]),
  );
  for (;;) {
    const key = sessionStorage.apiKey;
    const response = await fetch(`${path}?${new URLSearchParams(given)}`, {
      method: body ? "POST" : "GET",
      headers: key ? { "X-API-Key": key } : {},
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(60_000),
    });
    const answer = await response.json();
    if (response.ok || path === "health") return answer;
    if (response.status !== 401) throw new Error(describe(answer.detail));
    if (key === sessionStorage.apiKey) await askForKey();
  }
}

const describe = (detail) =>
  Array.isArray(detail) ? detail.map((fault) => `${fault.loc.at(-1)}: ${fault.msg}`).join("; ") : detail;

// Like `call`, but an answer overtaken by a later request is null.
export function latestOnly() {
  let latest = 0;
  return async (...request) => {
    const mine = ++latest;
    const answer = call(...request);
    await answer.catch(() => {});
    return mine === latest ? answer : null;
  };
}
