// A part of the page that shows an answer of the server, and never the answer to another question.

import { NoAnswerError } from "./api.js";
import { page } from "./view.js";

export const LOADING = "Loading…";
const panels = [];
let model = null;

// `question(model)` lists all that the answer depends on. When that changes, the panel is emptied
// at once, by `show(null, model, LOADING)`, and filled by `show(await load(model, signal), model)`.
// A failure gives `show(null, model, message)`, and is tried again. One that `followsLog` is loaded
// again as chips arrive. With no `load`, it shows only what the model says of itself. It asks for
// nothing unless one of its `pages` is open.
export function panel({ pages, question = () => [], load, show, followsLog = true }) {
  let asked, controller, loading, hasFailed, hasAnswer;

  async function fill(subject, signal) {
    let [answer, failure] = [null, null];
    try {
      answer = await load(subject, signal);
    } catch (error) {
      failure = error;
    }
    if (signal.aborted) return;
    [loading, hasFailed] = [null, Boolean(failure)];
    // In an outage the last answer stays, and the whole page says that it is old.
    if (hasAnswer && failure instanceof NoAnswerError) return;
    hasAnswer = !failure;
    show(answer, subject, failure?.message);
  }

  // What it shows stays meanwhile.
  function reload() {
    controller?.abort();
    controller = new AbortController();
    return (loading = asked && load ? fill(model, controller.signal) : null);
  }

  function update({ isPoll = false, hasLogChanged = false, isUrgent = false } = {}) {
    const isOpen = model && (!pages || pages.includes(page()));
    const asking = isOpen ? JSON.stringify([model.model, model.version, question(model)]) : null;
    if (asking !== asked) {
      [asked, hasAnswer, hasFailed] = [asking, false, false];
      if (isOpen) show(null, model, LOADING);
      return reload();
    }
    const isDue = (isPoll && hasFailed) || (hasLogChanged && followsLog);
    return (isDue && !loading) || (isUrgent && followsLog) ? reload() : loading;
  }

  panels.push(update);
  return { update, reload };
}

export function updatePanels(chosen, news) {
  model = chosen;
  return Promise.all(panels.map((update) => update(news)));
}

// After the page itself has changed the log.
export const reloadPanels = () => updatePanels(model, { isUrgent: true });
