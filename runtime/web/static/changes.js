// Keeping a change: the warning before it, and the offer to undo it after.

import { post } from "./api.js";
import { catalogue, loadCatalogue } from "./catalogue.js";
import { action, ask, confirm, tell } from "./dialogs.js";
import { count, make, quoted } from "./dom.js";
import { picker } from "./picker.js";
import { picture } from "./pictures.js";

export const undo = action(async version => {
  const { undone } = await post("teach/undo", { version });
  tell(`Undone: ${undone}`);
  await loadCatalogue();
});

export async function changed(text, { version }) {
  tell(text, { action: { text: "Undo", run: () => undo(version) } });
  await loadCatalogue();
}

function warn({ losses, alike }) {
  const lines = losses.map(({ label, lost, of }) => `${quoted(label)} would lose ${lost} of ${count(of, "picture")} that it was taught.`);
  for (const label of alike) {
    if (!losses.some(loss => loss.label === label)) lines.push(`${quoted(label)} looks much the same, so the two may be mixed up.`);
  }
  const list = make("ul", {}, ...lines.map(line => make("li", {}, line)));
  return confirm("Another class would suffer", [list, make("p.hint", {}, "Nothing has been changed yet.")], "Keep it anyway");
}

// `body` is that of POST /teach. Gives the reply, or null if the operator thought better of it.
export async function teach(body) {
  const send = force => {
    tell("Learning…", { seconds: 0 });
    return post("teach", { ...body, force }).finally(() => tell(""));
  };
  const learned = await send(false).catch(async error => {
    if (error.status !== 409) throw error;
    return await warn(error.fields) && send(true);
  });
  if (learned?.photos === 0) tell("It had been taught that already.");
  else if (learned) {
    const pictures = count(learned.photos, "picture");
    await changed(body.other ? `${pictures} marked as none of mine` : `Learned ${quoted(learned.label)} from ${pictures}`, learned);
  }
  return learned;
}

// Ask what some held pictures show, and teach that.
export async function name(pictures, offers) {
  const empty = { label: catalogue?.classes.find(each => each.background)?.label ?? "nothing", background: true };
  const chosen = await ask(pictures.length > 1 ? `What are these ${pictures.length}?` : "What is this?", done => [
    make("div.shown", {}, ...pictures.slice(0, 3).map(picture)),
    picker(label => done({ label }), offers),
    make("div.buttons", {},
      make("button.background", { onclick: () => done(empty) }, "Nothing there"),
      make("button.other", { onclick: () => done({ other: true }), title: "Keep it unknown" }, "None of mine"),
    ),
  ]);
  return chosen && teach({ ...chosen, pictures });
}
