// Keeping a change: the questions before it, and the offer to undo it after.

import { post } from "./api.js";
import { loadCatalogue } from "./catalogue.js";
import { action, ask, confirm, tell } from "./dialogs.js";
import { $, count, make, quoted, randomId } from "./dom.js";
import { classes, sameOrNew, settle } from "./names.js";
import { picker } from "./picker.js";
import { picture } from "./pictures.js";

export const picturesLink = ({ label, other }) => `#pictures?${new URLSearchParams(other ? { other } : { label })}`;

export async function takeBack(change) {
  const { undone } = await post("teach/undo", { change });
  tell(`Undone: ${undone}`);
  await loadCatalogue();
}
export const undo = action(takeBack);

// Tell of a change's reply, and give that.
export async function changed(text, reply, actions = {}) {
  tell(text, { actions: { ...actions, Undo: reply.changed && (() => undo(reply.change)) } });
  await loadCatalogue();
  return reply;
}

function warn({ losses, alike }) {
  const lines = losses.map(({ label, lost, of }) => `${quoted(label)} would lose ${lost} of ${count(of, "picture")} that it was taught.`);
  for (const label of alike) {
    if (!losses.some(loss => loss.label === label)) lines.push(`${quoted(label)} looks much the same, so the two may be mixed up.`);
  }
  const list = make("ul", {}, ...lines.map(line => make("li", {}, line)));
  return confirm("Another class would suffer", [list, make("p.hint", {}, "Nothing has been changed yet.")], "Keep it anyway");
}

// Gives the reply, or null if it was cancelled: by `outer`, which is a signal, or by the notice's button.
async function postUnlessCancelled(path, body, outer) {
  const request = randomId(), own = new AbortController(), { signal } = own;
  function Cancel() {
    own.abort();
    tell("Cancelling…", { seconds: 0 });
    post("teach/cancel", { request }).catch(() => {}); // the undo below remains
  }
  if (outer?.aborted) return null;
  outer?.addEventListener("abort", Cancel);
  if (!$("dialog")) tell("Learning…", { seconds: 0, actions: { Cancel } });
  try {
    const reply = await post(path, { ...body, request }).finally(() => tell(""));
    if (!signal.aborted) return reply;
    if (reply.changed) await post("teach/undo", { change: reply.change }); // it came too late
  } catch (error) {
    if (!(signal.aborted && error.status === 409)) throw error;
  } finally {
    outer?.removeEventListener("abort", Cancel);
  }
  tell("Cancelled. Nothing was kept.");
  return null;
}

// Post pictures or boxes for a subject, and ask what the device wants to know first.
// Gives the reply, or null if the operator thought better of it.
export async function learn(path, subject, body, signal) {
  while (subject) {
    try {
      return await postUnlessCancelled(path, { ...subject, ...body }, signal);
    } catch (error) {
      if (error.fields?.existing) subject = await sameOrNew(subject, error.fields.existing);
      else if (error.fields?.losses) subject = await warn(error.fields) && { ...subject, force: true };
      else throw error;
    }
  }
  return null;
}

// `body` has the held `pictures`, and may have `find` and `inspect`.
export async function teach(subject, body, signal) {
  const learned = await learn("teach", subject, body, signal);
  if (!learned) return null;
  const pictures = count(learned.photos, "picture"), name = quoted(learned.label);
  if (!learned.photos) return changed(learned.changed ? `Changed ${name}` : "It had been taught that already.", learned);
  if (subject.other) return changed(`${pictures} marked as none of mine`, learned);
  const slips = learned.doubts && document.body.dataset.tab !== "teach" ? `. ${learned.doubts} may be wrong.` : ""; // Teach has a card for that
  return changed(`Learned ${name} from ${pictures}${slips}`, learned, { Check: slips && (() => location.assign(picturesLink(learned))) });
}

// Ask what some pictures show. `work(subject, signal)` acts on the answer, and by default teaches them.
export function askWhat(pictures, offers, work = (subject, signal) => teach(subject, { pictures }, signal)) {
  const empty = { label: classes().find(each => each.background)?.label ?? "nothing", background: true };
  return ask(pictures.length > 1 ? `What are these ${pictures.length}?` : "What is this?", ({ attempt }) => {
    const choose = typed => attempt(async signal => {
      const subject = await settle(typed);
      return subject && work(subject, signal);
    });
    return [
      make("div.shown", {}, ...pictures.slice(0, 3).map(picture)),
      picker(label => choose({ label }), offers),
      make("div.buttons", {},
        make("button.background", { onclick: () => choose(empty) }, "Nothing there"),
        make("button.other", { onclick: () => choose({ other: true }), title: "Keep it unknown" }, "None of mine"),
      ),
    ];
  });
}
