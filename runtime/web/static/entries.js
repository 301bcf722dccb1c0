// The entries behind a figure of the History tab: why each got its label, and correcting many at once.

import { get, unlocked } from "./api.js";
import { askWhat } from "./changes.js";
import { rows } from "./charts.js";
import { action, ask, tell } from "./dialogs.js";
import { $, make, percent, quoted, sentence, setText, when } from "./dom.js";
import { picture, pictureAt } from "./pictures.js";
import { status } from "./status.js";

const AT_ONCE = 60, MOST_CHOSEN = 200;
const section = $("#entries"), grid = $(".examples", section), bar = $(".selection", section), rest = $(".rest", section);
const chosen = new Map(); // entries by id
let entries = [], asked = 0;

const mayTeach = () => status.teach && unlocked();
const pictureOf = entry => pictureAt(`events/${entry.id}/picture`);
const truthOf = ({ truth, till }) => (till ? `${till} said ${quoted(truth)}` : `Corrected to ${quoted(truth)}`);

function nearest(entry) {
  const place = make("div.nearest", {}, make("p.hint", {}, mayTeach() ? "Looking for its nearest examples…" : "Its nearest examples show where teaching is unlocked."));
  const tile = ({ id, label, likeness, picture: kept }) => make("figure.example", {},
    kept ? picture(id) : make("span.missing", {}, "No picture kept"),
    make("figcaption", {}, label, make("small.hint", {}, `${percent(likeness)} alike`)),
  );
  if (mayTeach()) {
    get(`teach/nearest/${entry.id}`).then(
      ({ examples }) => place.replaceChildren(
        make("h3", {}, "Its nearest examples"),
        examples.length ? make("div.examples", {}, ...examples.slice(0, 9).map(tile)) : make("p.hint", {}, "These classes came with the model or in a file, and those hold no pictures."),
      ),
      error => place.replaceChildren(make("p.hint", {}, error.status === 404 ? "Its picture is no longer kept." : error.message)),
    );
  }
  return place;
}

function explain(entry) {
  const offers = rows((entry.top ?? []).map(({ label, confidence }) => ({ name: label, value: confidence, text: percent(confidence) })));
  return ask(`Why ${entry.label ? quoted(entry.label) : entry.state}?`, () => [
    make("div.shown", {}, pictureOf(entry)),
    make("p.hint", {}, `${entry.camera}, ${when(entry.time)}${entry.truth ? `. ${truthOf(entry)}.` : ""}`),
    make("div.chart", {}, ...offers),
    nearest(entry),
  ], "Close");
}

function showChosen() {
  bar.hidden = !chosen.size;
  setText($("strong", bar), `${chosen.size} chosen`);
  for (const button of grid.querySelectorAll(".pick[aria-pressed]")) button.ariaPressed = chosen.has(button.value);
}

function choose(some) {
  for (const entry of some) if (chosen.size < MOST_CHOSEN && !entry.gone) chosen.set(entry.id, entry);
  tell(chosen.size < MOST_CHOSEN ? "" : `${MOST_CHOSEN} can be corrected at a time.`);
  showChosen();
}

function answerTile(entry) {
  const name = entry.label ?? entry.state, pick = make("button.pick", { value: entry.id, ariaLabel: `${name}, ${when(entry.time)}` }, pictureOf(entry));
  if (mayTeach()) pick.ariaPressed = false;
  pick.onclick = () => (!mayTeach() || entry.gone ? explain(entry) : chosen.delete(entry.id) ? showChosen() : choose([entry]));
  pick.addEventListener("gone", () => {
    entry.gone = true;
    chosen.delete(entry.id);
    pick.replaceChildren(make("span.missing", {}, "No picture kept"));
    showChosen();
  });
  const doubt = entry.truth && entry.outcome !== "right" && make("span.doubt", {}, truthOf(entry));
  const why = make("button.why.quiet", { onclick: () => explain(entry) }, "Why?");
  return make("div.example", {}, pick, make("strong", {}, name), doubt, make("small.hint", {}, when(entry.time)), why);
}

function eventRow({ event, camera, cause, problem, output, time, answer, truth }) {
  const words = [camera ?? output, cause ?? problem ?? (truth && `${quoted(truth)} for a sure ${quoted(answer)}`)];
  return make("div.card.event", {}, make("strong", {}, sentence(event.replaceAll("_", " "))), make("p", {}, words.filter(Boolean).join(": ")), make("small.hint", {}, when(time)));
}

async function showMore(limit = AT_ONCE) {
  const turn = ++asked, fields = new URLSearchParams(location.hash.split("?")[1]);
  setText($("h2", section), fields.get("title") ?? "Entries");
  fields.delete("title");
  fields.set("limit", limit);
  if (entries.length) fields.set("before", entries.at(-1).number);
  rest.hidden = true;
  try {
    const found = (await get(`history?${fields}`)).reverse();
    if (turn !== asked) return;
    entries.push(...found);
    grid.append(...found.map(each => (each.state ? answerTile : eventRow)(each)));
    rest.hidden = found.length < limit;
    setText($(".empty", section), entries.length ? "" : "There are none, or they are older than the record keeps.");
  } catch (error) {
    if (turn === asked) setText($(".empty", section), error.message);
  }
  $(".all", section).hidden = $(".how", section).hidden = !(mayTeach() && entries.some(each => each.state));
}

export function showEntries(limit) {
  entries = [];
  chosen.clear();
  grid.replaceChildren();
  showChosen();
  setText($(".empty", section), "Looking…");
  return showMore(limit);
}

$(".move", bar).onclick = action(async () => {
  const some = [...chosen.values()], likely = [...some.map(each => each.truth), ...some.flatMap(each => each.top ?? []).map(each => each.label)];
  if (await askWhat([...chosen.keys()], { likely })) await showEntries(Math.max(entries.length, AT_ONCE));
});
$(".none", bar).onclick = () => {
  chosen.clear();
  showChosen();
};
$(".all", section).onclick = () => choose(entries.filter(each => each.state));
rest.onclick = () => showMore();
