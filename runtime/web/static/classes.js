// The Classes tab: counts, rename, forget, and the recent changes.

import { post } from "./api.js";
import { catalogue, onCatalogue } from "./catalogue.js";
import { changed, picturesLink, takeBack } from "./changes.js";
import { action, ask, confirm } from "./dialogs.js";
import { $, count, make, quoted, sentence, setText, when } from "./dom.js";
import { showFiles } from "./files.js";
import { OTHER, formerly } from "./names.js";
import { picture } from "./pictures.js";
import { teachMore } from "./teach.js";

const AT_ONCE = 60, PICTURES = 6;
const section = $("#classes"), search = $("input", section);
let most = AT_ONCE;

async function renameTo(known, to) {
  const send = distinct => post("teach/rename", { label: known.label, to, new: distinct });
  const anyway = doubt => confirm(`Call it ${quoted(to)}?`, [`${doubt} The two are easily mixed up.`], "Rename it anyway");
  const earlier = formerly(to)?.label;
  if (earlier && earlier !== known.label && !await anyway(`That was the name of ${quoted(earlier)}.`)) return null;
  const reply = await send(false).catch(async error => {
    if (!error.fields?.existing) throw error;
    return await anyway(`There is a class ${quoted(error.fields.existing)} already.`) && send(true);
  });
  return reply && changed(`Renamed to ${quoted(to)}`, reply);
}

const rename = known => ask(`Rename ${quoted(known.label)}`, ({ done, attempt }) => {
  const input = make("input", { value: known.label, ariaLabel: "New name", autocapitalize: "none", required: true, autofocus: true });
  const onsubmit = event => {
    event.preventDefault();
    if (input.value.trim() === known.label) done();
    else attempt(() => renameTo(known, input.value.trim()));
  };
  return [make("form", { onsubmit }, input, make("button.primary.yes", {}, "Rename"))];
});

const forget = action(async ({ label, other, bundle_photos: own, taught_photos: taught }) => {
  const title = other ? "the other things" : quoted(label);
  const effect = other ? "Such pictures may get a label again."
    : own && taught ? "What it was taught here is taken back, and the model's own class stays." : "Nothing will get this label.";
  if (!await confirm(`Forget ${title}?`, [`${effect} You can undo this.`], "Forget")) return;
  const reply = await post("teach/forget", { label, other });
  await changed(reply.stays ? `Forgot what ${title} was taught here` : `Forgot ${title}`, reply);
});

export function factsOf({ other, photos, background, bundle_photos: own, taught_photos: taught, to_teach_again: again }) {
  const facts = [
    other && `${count(photos, "picture")} to keep unknown`,
    background && "Empty scene",
    taught && `${count(taught, "picture")} taught here`,
    own && `${count(own, "picture")} from the model`,
    again && `${count(again, "picture")} to teach again`,
  ];
  return facts.filter(Boolean).join(" · ");
}

function card(known) {
  return make("article.class.card", {},
    make("a.open", { href: picturesLink(known) },
      make("h3", {}, known.label ?? OTHER),
      make(known.to_teach_again ? "p.hint.doubt" : "p.hint", {}, factsOf(known)),
      make("div.thumbs", {}, ...known.pictures.slice(0, PICTURES).map(picture)),
    ),
    make("div.buttons", {},
      make("button.more", { onclick: () => teachMore(known) }, "Teach more"),
      !known.other && make("button.rename", { onclick: () => rename(known) }, "Rename"),
      make("button.forget.danger", { onclick: () => forget(known) }, "Forget"),
    ),
  );
}

function showChanges() {
  ask("Recent changes", ({ attempt }) => [
    make("p.hint", {}, "Any can be undone. Later ones stay."),
    make("ol.changes", {}, ...catalogue.changes.map(({ id, text, time }) => make("li", {},
      make("div", {}, make("p", {}, sentence(text)), make("p.hint", {}, when(time))),
      make("button", { ariaLabel: `Undo: ${text}`, onclick: () => attempt(() => takeBack(id).then(() => true)) }, "Undo"),
    ))),
  ], "Close");
}

function showWarnings({ classes, damage }) {
  const again = classes.filter(each => each.to_teach_again).length;
  const cause = "The model has changed, and the device lacks the pictures to learn from.";
  setText($(".again", section), again ? `${count(again, "class needs", "classes need")} teaching again. ${cause}` : "");
  setText($(".damage", section), damage ? `What it was taught was damaged, and has been repaired: ${damage.replace("`mote-edge restore BACKUP`", "a backup")}` : "");
  $("nav [href='#classes']").classList.toggle("flagged", Boolean(again || damage));
}

function show() {
  if (!catalogue) return;
  const { classes, others } = catalogue, typed = search.value.trim().toLowerCase();
  const found = classes.filter(each => each.label.toLowerCase().includes(typed));
  const rank = each => (each.to_teach_again ? 0 : each.taught_photos ? 1 : 2);
  found.sort((one, other) => rank(one) - rank(other));
  setText($("h2", section), count(classes.length, "class", "classes"));
  search.hidden = classes.length <= 6 && !typed;
  $(".history", section).hidden = !catalogue.changes.length;
  $(".cards", section).replaceChildren(...[...found.slice(0, most), ...(others.photos && !typed ? [{ other: true, ...others }] : [])].map(card));
  $(".rest", section).hidden = found.length <= most;
  setText($(".rest", section), `Show more: ${count(found.length - most, "class", "classes")} to go`);
  setText($(".empty", section), found.length ? "" : typed ? "No class has that name." : "It has not been taught anything yet.");
}

search.oninput = show;
$(".rest", section).onclick = () => {
  most += AT_ONCE;
  show();
};
$(".history", section).onclick = showChanges;
$(".files", section).onclick = $("#store button").onclick = showFiles;
onCatalogue(show);
onCatalogue(showWarnings);
