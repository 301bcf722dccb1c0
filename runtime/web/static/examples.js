// One class's pictures, the odd ones first: to remove some, or to give them another name.

import { get, post } from "./api.js";
import { catalogue, onCatalogue } from "./catalogue.js";
import { askWhat, changed, learn } from "./changes.js";
import { factsOf } from "./classes.js";
import { action, tell } from "./dialogs.js";
import { $, count, make, quoted, sentence, setText, when } from "./dom.js";
import { exportClass } from "./files.js";
import { OTHER, classNamed } from "./names.js";
import { picture } from "./pictures.js";
import { teachMore } from "./teach.js";

const AT_ONCE = 60;
const section = $("#pictures"), [odd, usual] = [".odd", ".usual"].map(part => $(part, section)), bar = $(".selection", section);
const chosen = new Map(); // examples by id
let query = null, known = null, examples = [], shown = 0, asked = 0;

function tile(example) {
  const { id, doubt, origin, time } = example;
  const image = example.picture ? picture(id) : make("span.missing", {}, "No picture kept", make("small", {}, origin.split("/").at(-1)));
  const from = `${origin || "A picture"}, ${when(time)}`;
  const button = make("button.example", { title: from }, image, doubt ? make("span.doubt", {}, sentence(doubt)) : make("span.unseen", {}, from));
  if (example.part === "defect") button.append(make("span.defect", {}, "Defect"));
  button.ariaPressed = chosen.has(id);
  button.onclick = () => {
    if (!chosen.delete(id)) chosen.set(id, example);
    button.ariaPressed = chosen.has(id);
    tell(""); // or it would lie over the pictures
    showChosen();
  };
  return button;
}

function showChosen() {
  const [first] = chosen.values();
  bar.hidden = !chosen.size;
  setText($("strong", bar), `${chosen.size} chosen`);
  setText($(".hint", bar), chosen.size === 1 ? `${first.origin.split("/").at(-1) || "Taught"}, ${when(first.time)}` : "");
}

function showMore(upTo = shown + AT_ONCE) {
  for (const example of examples.slice(shown, upTo)) $(".examples", example.doubt ? odd : usual).append(tile(example));
  shown = Math.min(upTo, examples.length);
  $(".rest", section).hidden = shown === examples.length;
  setText($(".rest", section), `Show more: ${count(examples.length - shown, "picture")} to go`);
}

function showExamples(all, note = "") {
  const upTo = Math.max(shown, AT_ONCE), doubts = all.filter(each => each.doubt).length, ids = new Set(all.map(each => each.id));
  [examples, shown] = [all, 0];
  for (const id of chosen.keys()) if (!ids.has(id)) chosen.delete(id);
  for (const part of [odd, usual]) $(".examples", part).replaceChildren();
  [odd.hidden, usual.hidden, $("h3", usual).hidden] = [!doubts, doubts === all.length, !doubts];
  setText($("h3", odd), `${count(doubts, "picture")} may be wrong`);
  setText($(".empty", section), all.length ? "" : note);
  $(".how", section).hidden = !all.length;
  showMore(upTo);
  showChosen();
}

async function show() {
  const [tab, wanted = ""] = location.hash.split("?"), turn = ++asked, fields = new URLSearchParams(wanted);
  if (tab !== "#pictures" || wanted !== query) {
    [query, shown] = [tab === "#pictures" ? wanted : null, 0];
    showExamples([], "Looking…");
  }
  if (query === null || !catalogue) return;
  known = fields.has("other") ? { other: true, ...catalogue.others } : classNamed(fields.get("label"));
  setText($("h2", section), known?.other ? OTHER : known?.label ?? fields.get("label"));
  setText($(".facts", section), known ? factsOf(known) : "");
  $(".more", section).hidden = !known;
  $(".export", section).hidden = !known?.taught_photos;
  if (!known) return showExamples([], "The device does not have this class any more.");
  const none = known.other ? "There are none." : "It came with the model or in a file, and those hold no pictures.";
  try {
    const reply = await get(`teach/examples?${query}`);
    if (turn === asked) showExamples(reply.examples, none);
  } catch (error) {
    if (turn === asked) showExamples([], error.message);
  }
}

$(".remove", bar).onclick = action(async () => {
  const ids = [...chosen.keys()];
  await changed(`Removed ${count(ids.length, "picture")}`, await post("teach/examples/remove", { examples: ids }));
});

$(".move", bar).onclick = () => {
  const ids = [...chosen.keys()], likely = [...chosen.values()].map(each => each.like);
  askWhat(ids, { likely, not: known.label }, async (subject, signal) => {
    const moved = await learn("teach/examples/move", subject, { examples: ids }, signal);
    const to = subject.other ? OTHER : quoted(moved?.label);
    return moved && changed(moved.changed ? `Moved ${count(ids.length, "picture")} to ${to}` : "It has that name already.", moved);
  });
};

$(".none", bar).onclick = () => {
  chosen.clear();
  showExamples(examples);
};
$(".more", section).onclick = () => teachMore(known);
$(".export", section).onclick = () => exportClass(known.label);
$(".rest", section).onclick = () => showMore();
new IntersectionObserver(entries => entries.at(-1).isIntersecting && showMore(), { rootMargin: "200px" }).observe($(".rest", section));
addEventListener("hashchange", show);
onCatalogue(show);
