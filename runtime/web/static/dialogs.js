// Questions, and the notice that tells how something went.

import { $, make } from "./dom.js";

const dialog = $("dialog"), notice = $("#notice");
let answer = null, timer = null;

// `build(done)` gives the content. The promise has what `done` was given, or null if it was closed.
export function ask(title, build) {
  return new Promise(resolve => {
    answer?.(null);
    const done = (value = null) => {
      if (answer !== done) return;
      answer = null;
      dialog.close();
      resolve(value);
    };
    answer = done;
    const cancel = make("button.quiet.cancel", { onclick: () => done() }, "Cancel");
    dialog.replaceChildren(make("div.heading", {}, make("h2", {}, title), cancel), ...build(done).filter(Boolean));
    dialog.showModal();
  });
}
dialog.addEventListener("cancel", () => answer?.(null));
dialog.addEventListener("close", () => dialog.open || answer?.(null));

export const confirm = (title, content, yes) =>
  ask(title, done => [...content, make("button.danger.yes", { onclick: () => done(true) }, yes)]);

// `action` is { text, run }. With no `seconds` the notice stays until the next.
export function tell(text, { action, failed = false, seconds = 10 } = {}) {
  clearTimeout(timer);
  notice.classList.toggle("failed", failed);
  notice.replaceChildren(make("span", {}, text));
  if (action) notice.append(make("button.quiet", { onclick: action.run }, action.text));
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
