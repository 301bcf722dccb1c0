// Questions, and the notice that tells how something went.

import { $, make, randomId, setText } from "./dom.js";

const notice = $("#notice");
const open = []; // the dialogs, from the lowest: { id, closed, finish }
let timer = null;

// Each dialog has an entry in the browser's history, so Back closes it. Closing it in any other way goes back too.
addEventListener("popstate", ({ state }) => {
  while (open.length && (open.at(-1).id !== state?.dialog || open.at(-1).closed.aborted)) open.pop().finish();
});

// `build({ done, attempt })` gives the content. The promise has what `done` was given, or null if it was closed.
// `attempt(work)` runs `work(signal)`, and is done if that gives something. Otherwise the dialog stays, with any error.
// A dialog that is opened meanwhile lies over this one.
export function ask(title, build, dismiss = "Cancel") {
  return new Promise(resolve => {
    const dialog = make("dialog", { ariaLabel: title }), closed = new AbortController();
    const error = make("p.error", { role: "alert" }), busy = make("progress", { hidden: true, ariaLabel: "At work" });
    const id = randomId();
    let answer = null;

    function close() {
      closed.abort();
      dialog.close();
      dialog.remove();
    }

    function done(value = null) {
      if (closed.signal.aborted) return;
      answer = value;
      close();
      history.back();
    }

    function finish() {
      close();
      resolve(answer);
    }

    async function attempt(work) {
      if (!busy.hidden) return;
      busy.hidden = false;
      setText(error, "");
      try {
        const result = await work(closed.signal);
        if (result) done(result);
      } catch (failure) {
        if (closed.signal.aborted) tell(failure.message, { failed: true });
        setText(error, failure.message);
        error.scrollIntoView({ block: "nearest" });
      }
      busy.hidden = true;
    }

    const cancel = make("button.quiet.cancel", { onclick: () => done() }, dismiss);
    dialog.append(make("div.heading", {}, make("h2", {}, title), cancel), busy, ...build({ done, attempt }).filter(Boolean), error);
    dialog.onclose = () => done();
    document.body.append(dialog);
    dialog.showModal();
    history.pushState({ dialog: id }, "");
    open.push({ id, closed: closed.signal, finish });
  });
}

// `content` lists elements, or texts for paragraphs.
export const confirm = (title, content, yes) => ask(title, ({ done }) => [
  ...content.map(each => (typeof each === "string" ? make("p", {}, each) : each)),
  make("button.danger.yes", { onclick: () => done(true) }, yes),
]);

// `actions` has a function for each button's text. With no `seconds` the notice stays until the next.
export function tell(text, { actions = {}, failed = false, seconds = 10 } = {}) {
  const buttons = Object.entries(actions).map(([words, onclick]) => onclick && make("button.quiet", { onclick }, words));
  clearTimeout(timer);
  notice.classList.toggle("failed", failed);
  notice.replaceChildren(make("span", {}, text), ...buttons.filter(Boolean));
  notice.hidden = !text;
  if (seconds) timer = setTimeout(() => { notice.hidden = true; }, 1000 * seconds);
}

// For a button: it tells of a failure, and a second tap does nothing while the first is at work.
export function action(work) {
  let busy = false;
  return async (...given) => {
    if (busy) return;
    busy = true;
    try {
      await work(...given);
    } catch (error) {
      tell(error.message, { failed: true });
    }
    busy = false;
  };
}
