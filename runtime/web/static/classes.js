// The Classes tab: pictures, counts, rename, forget and undo.

import { post } from "./api.js";
import { catalogue, onCatalogue } from "./catalogue.js";
import { changed, undo } from "./changes.js";
import { action, ask, confirm } from "./dialogs.js";
import { $, count, make, quoted, setText } from "./dom.js";
import { picture } from "./pictures.js";
import { begin } from "./teach.js";

const MOST = 60, PICTURES = 6;
const section = $("#classes"), search = $("input", section), undoButton = $(".undo", section);

const rename = action(async ({ label }) => {
  const to = await ask(`Rename ${quoted(label)}`, done => {
    const input = make("input", { value: label, ariaLabel: "New name", autocapitalize: "none", required: true, autofocus: true });
    const onsubmit = event => {
      event.preventDefault();
      done(input.value.trim());
    };
    return [make("form", { onsubmit }, input, make("button.primary.yes", {}, "Rename"))];
  });
  if (to && to !== label) await changed(`Renamed to ${quoted(to)}`, await post("teach/rename", { label, to }));
});

const forget = action(async (title, effect, body) => {
  if (!await confirm(`Forget ${title}?`, [make("p", {}, `${effect} You can undo this.`)], "Forget")) return;
  const reply = await post("teach/forget", body);
  await changed(reply.stays ? `Forgot what ${title} was taught here` : `Forgot ${title}`, reply);
});

function card(title, facts, pictures, ...buttons) {
  const all = () => ask(title, () => [make("div.thumbs", {}, ...pictures.map(picture))]);
  const thumb = id => make("button", { ariaLabel: "Show its pictures", onclick: all }, picture(id));
  return make("article.class.card", {},
    make("div", {}, make("h3", {}, title), make("p.hint", {}, facts.filter(Boolean).join(" · "))),
    make("div.thumbs", {}, ...pictures.slice(0, PICTURES).map(thumb)),
    make("div.buttons", {}, ...buttons),
  );
}

function classCard(known) {
  const { label, background, bundle_photos: own, taught_photos: taught } = known;
  const facts = [
    known.class_id === null && "Needs teaching again",
    background && "Empty scene",
    taught && `${count(taught, "picture")} taught here`,
    own && `${count(own, "picture")} from the model`,
  ];
  const effect = own && taught ? "What it was taught here is taken back, and the model's own class stays." : "Nothing will get this label.";
  const more = () => {
    begin({ label, background });
    location.assign("#teach");
  };
  return card(label, facts, known.pictures,
    make("button.more", { onclick: more }, "Teach more"),
    make("button.rename", { onclick: () => rename(known) }, "Rename"),
    make("button.forget.danger", { onclick: () => forget(quoted(label), effect, { label }) }, "Forget"),
  );
}

function othersCard({ photos, pictures }) {
  const onclick = () => forget("the other things", "Such pictures may get a label again.", { other: true });
  return card("None of mine", [`${count(photos, "picture")} to keep unknown`], pictures, make("button.forget.danger", { onclick }, "Forget"));
}

function show() {
  const { classes, others } = catalogue, typed = search.value.trim().toLowerCase();
  const found = classes.filter(each => each.label.toLowerCase().includes(typed));
  found.sort((one, other) => Boolean(other.taught_photos) - Boolean(one.taught_photos));
  setText($("h2", section), count(classes.length, "class", "classes"));
  search.hidden = classes.length <= 6 && !typed;
  undoButton.hidden = !catalogue.undo;
  setText(undoButton, `Undo: ${catalogue.undo}`);
  $(".cards", section).replaceChildren(...found.slice(0, MOST).map(classCard), ...(others.photos && !typed ? [othersCard(others)] : []));
  const rest = found.length > MOST ? `And ${found.length - MOST} more. Type a name to find one.` : "";
  setText($(".empty", section), found.length ? rest : typed ? "No class has that name." : "It has not been taught anything yet.");
  $("#first-steps").hidden = classes.length > 0;
}

search.oninput = show;
undoButton.onclick = () => undo(catalogue.version);
onCatalogue(show);
