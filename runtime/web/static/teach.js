// The Teach tab: a name, then distinct views from the camera or from photos, then the result.

import { about, post, sendFile, unlocked } from "./api.js";
import { cameras } from "./cameras.js";
import { catalogue, onCatalogue } from "./catalogue.js";
import { picturesLink, teach } from "./changes.js";
import { action, tell } from "./dialogs.js";
import { $, count, make, pause, percent, quoted, setText } from "./dom.js";
import { classNamed, settle } from "./names.js";
import { picker } from "./picker.js";
import { choice, picture as heldPicture } from "./pictures.js";
import { onStatus, status, titleOf } from "./status.js";
import { store, stored } from "./storage.js";
import { reportOf } from "./verdicts.js";

const FEWEST = 5, ENOUGH = 20, MOST = 200, EVERY_MS = 400;
const REASONS = { repeated: "It has this view. Turn it, or move it a little.", blurred: "That is blurred. Move it more slowly." };
const [naming, showing, done] = ["name", "show", "done"].map(step => $(`#teach-${step}`));
const select = $("select", showing), files = $("[type=file]", showing), background = $("[type=checkbox]", naming);
const thumbs = $(".thumbs", showing);
let draft = null, saved = null;

const ofParts = () => Boolean(status.inspect) && !(draft.subject.background || draft.subject.other);
const chosen = () => draft.pictures.filter(id => !draft.left.has(id));

// The device keeps the views, and the browser which they are. Only a change is written, as other tabs share it.
function save() {
  const waits = draft?.pictures.length && done.hidden;
  const text = waits ? JSON.stringify({ subject: draft.subject, pictures: draft.pictures, left: [...draft.left] }) : null;
  if (text !== saved) store("draft", saved = text);
}

function go(step) {
  for (const each of [naming, showing, done]) each.hidden = each !== step;
  save();
}

// Under a draft that is being renamed, the views stay.
const named = action(async typed => {
  const subject = await settle(typed);
  if (subject) begin(subject, draft?.pictures, draft?.left);
});

function askName(kept = null) {
  draft = kept;
  background.checked = Boolean(kept?.subject.background);
  $(".picker", naming).replaceWith(picker(label => named({ label, background: background.checked })));
  setText($("h2", naming), kept?.pictures.length ? `What do its ${count(kept.pictures.length, "view")} show?` : "What will you show it?");
  go(naming);
}

function begin(subject, pictures = [], left = []) {
  draft = { subject, pictures: [], left: new Set(left), recording: null, reason: null, learning: null, learned: null };
  setText($("h2", showing), subject.other ? "Show it things to keep unknown" : `Show it ${quoted(subject.label)}`);
  thumbs.replaceChildren();
  pictures.forEach(add);
  go(showing);
  update();
}

function offerDraftBack() {
  if (!(draft?.pictures.length && done.hidden)) return;
  const { subject, pictures, left } = draft;
  const Undo = () => {
    begin(subject, pictures, left);
    tell("");
  };
  tell(`Dropped ${count(pictures.length, "view")} that it had not learned`, { actions: { Undo } });
}

export function teachMore({ label, background, other }) {
  if (showing.hidden || draft.subject.label !== label) {
    offerDraftBack();
    begin({ label, background, other });
  }
  location.assign("#teach");
}

function adviceOf({ subject, recording, reason, pictures }) {
  if (ofParts() && cameras.size) return `Put down one good part after another, as they will come, and take each once. ${ENOUGH} or more work best.`;
  if (ofParts()) return `Add photos of ${ENOUGH} or more good parts.`;
  if (recording && subject.background) return "Keep the scene empty. Change the light, or pass a hand through it, if you can.";
  if (recording && subject.other) return "Show one thing after another, from a few sides each.";
  if (recording) return REASONS[reason] ?? "Turn it slowly, and show every side.";
  if (pictures.length) return `Tap a picture to leave it out.${chosen().length < FEWEST ? ` ${FEWEST} or more that differ work best.` : ""}`;
  if (!cameras.size) return `Add ${FEWEST} or more photos that differ.`;
  return subject.background ? "Clear the scene, and tap Start." : "Hold it inside the outline, and tap Start.";
}

function update() {
  const views = chosen().length, record = $(".record", showing), learn = $(".learn", showing);
  Object.assign($("progress", showing), { max: ENOUGH, value: views });
  setText($(".count", showing), count(views, ofParts() ? "part" : "view"));
  setText($(".advice", showing), adviceOf(draft));
  setText(record, ofParts() ? "Take this part" : draft.recording ? "Pause" : draft.pictures.length ? "Take more" : "Start");
  setText(learn, draft.learning ? "Learning…" : "Learn it");
  record.hidden = !cameras.size;
  $(".rename", showing).disabled = $(".add", showing).disabled = Boolean(draft.learning);
  record.disabled = Boolean(draft.learning) || draft.pictures.length >= MOST;
  record.classList.toggle("primary", !views && !draft.recording);
  learn.disabled = Boolean(draft.learning) || !views;
  learn.classList.toggle("primary", views > 0);
  save();
}

// Take out the views that the device no longer holds.
function drop(ids) {
  draft.pictures = draft.pictures.filter(id => !ids.includes(id));
  for (const thumb of [...thumbs.children]) if (ids.includes(thumb.value)) thumb.remove();
  update();
}

function add(id) {
  draft.pictures.push(id);
  thumbs.append(choice(id, draft.left, update));
}

async function record() {
  const own = draft, turn = (own.recording = {}), goal = Math.min(MOST, own.pictures.length + ENOUGH - (chosen().length % ENOUGH));
  const wanted = () => draft === own && own.recording === turn && document.body.dataset.tab === "teach";
  try {
    while (wanted() && own.pictures.length < goal) {
      update();
      const { picture, reason } = await post(`teach/frame${about(select.value)}`, { unlike: own.pictures });
      if (!wanted()) break;
      own.reason = reason;
      if (picture) add(picture);
      update();
      await pause(EVERY_MS);
    }
  } catch (error) {
    tell(error.message, { failed: true });
  }
  if (own.recording === turn) own.recording = null;
  if (draft === own) update();
}

// Good parts may look all alike, so each is taken by a tap, and none counts as a repeat.
const takePart = action(async () => {
  const own = draft, { picture } = await post(`teach/frame${about(select.value)}`);
  if (draft !== own) return;
  add(picture);
  update();
});

function finish(learned) {
  const { label, photos, accuracy, alike, doubts, guesses } = learned, { background, other } = draft.subject;
  const lines = [accuracy === null || guesses // that figure is of whole pictures, and says little of boxes
    ? `From ${count(photos, "new view")}.`
    : `Of its ${count(photos, "view")}, it named ${percent(accuracy)} right when each was left out in turn.`];
  if (learned.products?.length) lines.splice(0, 1, ...reportOf(learned.products));
  if (alike.length && !guesses) lines.push(`It is much like ${alike.map(quoted).join(" and ")}.`);
  if (guesses) lines.push("Below are the boxes that it guessed. If many are wrong, undo it, and mark the thing in Live.");
  $(".guesses", done).replaceChildren(...(guesses ? [heldPicture(guesses)] : []));
  Object.assign($(".slips", done), { hidden: !doubts, href: picturesLink({ label }) });
  setText($(".slips", done), `Check ${count(doubts, "doubtful picture")}`);
  Object.assign(draft, { learned, subject: other ? { other } : { label, background } });
  setText($("h2", done), other ? "Learned to keep them unknown" : `Learned ${quoted(label)}`);
  setText($(".result", done), lines.join(" "));
  go(done);
}

// Keep the result true. If it is undone or forgotten, here or elsewhere, its views wait again.
function follow() {
  const { subject, learned, pictures, left } = draft, known = classNamed(subject.label);
  const undone = learned.changed && !catalogue.changes.some(each => each.id === learned.change);
  if (undone || !(subject.other ? catalogue.others.photos : known)) begin(subject, pictures, left);
  else if (known) finish({ ...learned, label: known.label, doubts: catalogue.version === learned.version && learned.doubts });
}

$(".record", showing).onclick = () => {
  if (ofParts()) takePart();
  else if (draft.recording) draft.recording = null;
  else record();
  update();
};

$(".learn", showing).onclick = action(async () => {
  const own = Object.assign(draft, { recording: null, learning: new AbortController() });
  update();
  try {
    const learned = await teach(own.subject, { pictures: chosen(), find: status.find, inspect: ofParts() }, own.learning.signal);
    if (learned && draft === own) finish(learned);
  } catch (error) {
    if (draft === own) drop(error.fields?.pictures ?? []);
    throw error;
  } finally {
    own.learning = null;
    if (draft === own) update();
  }
});

files.onchange = async () => {
  const own = draft, given = [...files.files];
  files.value = "";
  for (const file of given) {
    if (own.pictures.length >= MOST) return tell(`It takes ${MOST} pictures at once. Add the rest afterwards.`);
    try {
      const { picture } = await sendFile("teach/pictures", file);
      if (draft !== own) return;
      add(picture);
      update();
    } catch (error) {
      tell(`${file.name}: ${error.message}`, { failed: true });
    }
  }
};

background.onchange = () => {
  const input = $(".picker input", naming);
  if (background.checked && !input.value) input.value = "nothing";
  $(".picker", naming).update();
};
$(".add", showing).onclick = () => files.click();
$(".other", naming).onclick = () => named({ other: true });
$(".rename", showing).onclick = () => askName(Object.assign(draft, { recording: null }));
$(".cancel", showing).onclick = () => {
  if (draft.learning) return draft.learning.abort(); // and the views stay
  offerDraftBack();
  askName();
};
$(".next", done).onclick = () => askName();
thumbs.addEventListener("gone", event => drop([event.target.parentElement.value]));
$(".more", done).onclick = () => begin(draft.subject);
askName();

let earlier = JSON.parse(stored("draft")); // it is taken up once the page is unlocked
onCatalogue(() => {
  if (earlier && !draft) begin(earlier.subject, earlier.pictures, earlier.left);
  earlier = null;
  $(".picker", naming).update();
  if (draft?.learned) follow();
});

onStatus(({ views }) => {
  if (views.length && views.map(view => view.view).join() !== [...select.options].map(each => each.value).join()) {
    select.replaceChildren(...views.map(view => make("option", { value: view.view }, titleOf(view))));
    select.parentElement.hidden = views.length < 2;
  }
  for (const [name, { card }] of cameras) card.classList.toggle("chosen", name === select.value);
  if (!(draft && unlocked())) return;
  update();
  const view = views.find(each => each.view === select.value), advice = $(".advice", done);
  const { label, background: empty, other } = draft.subject;
  const seen = view && (other ? view.state === "unknown" : empty ? view.state === "empty" : view.label === label);
  const words = other ? ["✓ It says unknown now.", "Show one again, to see it stay unknown."] : ["✓ It recognises it now.", "Show it again, to see it recognised."];
  setText(advice, view ? words[seen ? 0 : 1] : "");
  advice.classList.toggle("good", Boolean(seen));
});
