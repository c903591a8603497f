// A part of the page that shows an answer of the server, and never the answer to another question.

const panels = [];
let model = null;

// `question(model)` lists all that the answer depends on. When that changes, the panel is emptied
// at once, by `show(null, model)`, and filled by `show(await load(model, signal), model)`. A failure
// gives `show(null, model, message)`. One that `followsLog` is loaded again as chips arrive.
// With no `load`, it shows only what the model says of itself.
export function panel({ question = () => [], load, show, followsLog = true }) {
  let asked, controller, loading, hasFailed;

  async function fill(subject, signal) {
    let answer = null;
    let problem;
    try {
      answer = await load(subject, signal);
    } catch (error) {
      problem = error.message;
    }
    if (signal.aborted) return;
    [loading, hasFailed] = [null, Boolean(problem)];
    show(answer, subject, problem);
  }

  function update({ hasLogChanged = false } = {}) {
    const asking = JSON.stringify(model && [model.model, model.version, question(model)]);
    if (asking !== asked) {
      asked = asking;
      controller?.abort();
      controller = new AbortController();
      if (model) show(null, model);
      loading = model && load && fill(model, controller.signal);
    } else if (model && load && hasLogChanged && (followsLog || hasFailed)) {
      loading ??= fill(model, controller.signal);
    }
    return loading;
  }

  // For a panel that wants more of the same answer: what it shows stays meanwhile.
  function reload() {
    controller.abort();
    controller = new AbortController();
    loading = fill(model, controller.signal);
  }

  panels.push(update);
  return { update, reload };
}

export function updatePanels(chosen, options) {
  model = chosen;
  return Promise.all(panels.map((update) => update(options)));
}
