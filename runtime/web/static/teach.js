// The Teach tab: a name, then distinct views from the camera or from photos, then the result.

import { about, post, sendFile, unlocked } from "./api.js";
import { cameras, titleOf } from "./cameras.js";
import { onCatalogue } from "./catalogue.js";
import { picturesLink, teach } from "./changes.js";
import { action, tell } from "./dialogs.js";
import { $, count, make, pause, percent, quoted, setText } from "./dom.js";
import { settle } from "./names.js";
import { picker } from "./picker.js";
import { choice, picture as heldPicture } from "./pictures.js";
import { onStatus, status } from "./status.js";
import { store, stored } from "./storage.js";

const FEWEST = 5, ENOUGH = 20, MOST = 200, EVERY_MS = 400;
const REASONS = { repeated: "It has this view. Turn it, or move it a little.", blurred: "That is blurred. Move it more slowly." };
const [naming, showing, done] = ["name", "show", "done"].map(step => $(`#teach-${step}`));
const select = $("select", showing), files = $("[type=file]", showing), background = $("[type=checkbox]", naming);
const thumbs = $(".thumbs", showing);
let draft = null, saved = null;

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

const named = action(async typed => {
  const subject = await settle(typed);
  if (subject) begin(subject);
});

function askName() {
  draft = null;
  background.checked = false;
  $(".picker", naming).replaceWith(picker(label => named({ label, background: background.checked })));
  go(naming);
}

function begin(subject, pictures = [], left = []) {
  draft = { subject, pictures: [], left: new Set(left), recording: null, reason: null, learning: false };
  setText($("h2", showing), `Show it ${quoted(subject.label)}`);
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
  if (!draft || !done.hidden || draft.subject.label !== label) {
    offerDraftBack();
    begin({ label, background, other });
  }
  location.assign("#teach");
}

function adviceOf({ subject, recording, reason, pictures }) {
  if (recording && subject.background) return "Keep the scene empty. Change the light, or pass a hand through it, if you can.";
  if (recording) return REASONS[reason] ?? "Turn it slowly, and show every side.";
  if (pictures.length) return `Tap a picture to leave it out.${chosen().length < FEWEST ? ` ${FEWEST} or more that differ work best.` : ""}`;
  if (!cameras.size) return `Add ${FEWEST} or more photos that differ.`;
  return subject.background ? "Clear the scene, and tap Start." : "Hold it inside the outline, and tap Start.";
}

function update() {
  const views = chosen().length, record = $(".record", showing), learn = $(".learn", showing);
  Object.assign($("progress", showing), { max: ENOUGH, value: views });
  setText($(".count", showing), count(views, "view"));
  setText($(".advice", showing), adviceOf(draft));
  setText(record, draft.recording ? "Pause" : draft.pictures.length ? "Take more" : "Start");
  setText(learn, draft.learning ? "Learning…" : "Learn it");
  record.hidden = !cameras.size;
  record.disabled = draft.learning || draft.pictures.length >= MOST;
  record.classList.toggle("primary", !views && !draft.recording);
  learn.disabled = draft.learning || !views;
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

function finish({ label, photos, accuracy, alike, doubts, guesses }) {
  const lines = [accuracy === null
    ? `From ${count(photos, "new view")}.`
    : `Of its ${count(photos, "view")}, it named ${percent(accuracy)} right when each was left out in turn.`];
  if (alike.length) lines.push(`It is much like ${alike.map(quoted).join(" and ")}.`);
  if (guesses) lines.push("These are the boxes that it guessed. If many are wrong, undo it, and mark the thing in Live.");
  $(".guesses", done).replaceChildren(...(guesses ? [heldPicture(guesses)] : []));
  Object.assign($(".slips", done), { hidden: !doubts, href: picturesLink({ label }) });
  setText($(".slips", done), `${count(doubts, "picture")} may be wrong. Check ${doubts === 1 ? "it" : "them"}`);
  draft.subject = { label, background: draft.subject.background };
  setText($("h2", done), `Learned ${quoted(label)}`);
  setText($(".result", done), lines.join(" "));
  go(done);
}

$(".record", showing).onclick = () => {
  if (draft.recording) draft.recording = null;
  else record();
  update();
};

$(".learn", showing).onclick = action(async () => {
  const own = Object.assign(draft, { recording: null, learning: true });
  update();
  try {
    const learned = await teach(own.subject, { pictures: chosen(), find: status.find });
    if (learned && draft === own) finish(learned);
  } catch (error) {
    if (draft === own) drop(error.fields?.pictures ?? []);
    throw error;
  } finally {
    own.learning = false;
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
$(".cancel", showing).onclick = () => {
  offerDraftBack();
  askName();
};
$(".next", done).onclick = askName;
thumbs.addEventListener("gone", event => drop([event.target.parentElement.value]));
$(".more", done).onclick = () => begin(draft.subject);
askName();

let earlier = JSON.parse(stored("draft")); // it is taken up once the page is unlocked
onCatalogue(() => {
  if (earlier && !draft) begin(earlier.subject, earlier.pictures, earlier.left);
  earlier = null;
  $(".picker", naming).update();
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
  const seen = view && (view.label ? view.label === draft.subject.label : view.state === "empty" && draft.subject.background);
  setText(advice, seen ? "✓ It recognises it now." : view ? "Show it again, to see it recognised." : "");
  advice.classList.toggle("good", Boolean(seen));
});
