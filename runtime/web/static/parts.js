// The Parts tab: a day's yield, its rejects, and each product's sensitivity.

import { get, post, unlocked } from "./api.js";
import { changed } from "./changes.js";
import { columns, rows } from "./charts.js";
import { action, ask } from "./dialogs.js";
import { $, clock, make, quoted, sentence, setText, when } from "./dom.js";
import { dayOf, hoursOf, spanOf } from "./history.js";
import { picker } from "./picker.js";
import { pictureAt } from "./pictures.js";
import { productCard } from "./sensitivity.js";
import { onStatus, status } from "./status.js";
import { reasonOf, reportOf, scoreOf } from "./verdicts.js";

const AT_ONCE = 12, MOST_CARDS = 6, EVERY_MS = 3000;
const section = $("#parts"), grid = $(".examples", section), rest = $(".rest", section), day = $("[type=date]", section), search = $("[type=search]", section);
const cards = new Map(); // by a product's state
let products = [], outcome = "rejected", limit = AT_ONCE, asked = 0, seen = {}, due = 0, touching = false;

const chosenDay = () => day.value || dayOf(new Date());
const yieldOf = each => (each.yield === null ? "–" : `${(Math.floor(1000 * each.yield) / 10).toFixed(1)}%`);
const productOf = entry => entry.inspection.product ?? entry.label;
const heatOf = entry => pictureAt(`events/${entry.id}/heat`);

async function judge(entry, defect, label) {
  const reply = await post("teach/part", { id: entry.id, defect, label });
  await changed(`It is now ${defect ? "a defect" : "a good part"} of ${quoted(label)}`, reply);
  return reply;
}

// A part that was not known as its product needs a name before it can be a good one.
const askProduct = entry => ask("Which product is it?", ({ attempt }) => [
  picker(label => attempt(() => judge(entry, false, label)), { likely: [productOf(entry), ...(entry.top ?? []).map(each => each.label)] }),
]);

const explain = action(async entry => {
  const { inspection } = entry, label = productOf(entry), may = status.teach && unlocked();
  const named = label && label === entry.label;
  const choice = await ask(inspection.pass ? "Passed" : `Rejected: ${reasonOf(inspection)}`, ({ attempt, done }) => [
    make("div.part", {}, heatOf(entry)),
    make("p.hint", {}, [entry.label, entry.camera, when(entry.time), scoreOf(inspection)].filter(Boolean).join(" · ")),
    may && make("div.buttons", {},
      make("button.good", { onclick: () => (named ? attempt(() => judge(entry, false, label)) : done("name")) }, "It is good"),
      inspection.product && make("button.danger.bad", { onclick: () => attempt(async () => ({ cost: await judge(entry, true, label) })) }, "It has a defect"),
    ),
  ], "Close");
  if (choice === "name") await askProduct(entry);
  if (choice?.cost) await ask("What that costs", () => reportOf(choice.cost.products).map(line => make("p", {}, line)), "Close");
});

function tile(entry) {
  const { inspection } = entry, image = heatOf(entry);
  const words = inspection.pass || inspection.reason === "defect" ? inspection.score.toFixed(2) : sentence(reasonOf(inspection));
  image.addEventListener("gone", () => image.replaceWith(make("span.missing", {}, "No picture kept")));
  return make("button.example", { id: `part-${entry.id}`, onclick: () => explain(entry) }, image,
    make("strong", {}, entry.label ?? "unknown"), make("small", {}, words), make("small.hint", {}, clock(entry.time)));
}

function showYields(parts) {
  const figure = (name, text) => make("div.card.figure", {}, make("span", {}, name), make("strong", {}, text));
  $(".figures", section).replaceChildren(figure("Yield", yieldOf(parts)), figure("Passed", parts.passed.toLocaleString()), figure("Rejected", parts.rejected.toLocaleString()));
  $(".yields", section).hidden = parts.yield === null;
  $(".hours .chart", section).replaceChildren(...columns(hoursOf(chosenDay()).map(({ start, hour, tick }) => {
    const own = parts.hours.filter(each => each.start === start), sum = name => own.reduce((total, each) => total + each[name], 0);
    const name = [`${hour}:00`, ...own.map(each => `${each.label ?? "unknown"} ${yieldOf(each)}`)].join(", ");
    const href = `#entries?${new URLSearchParams({ since: start, until: start + 3600, outcome: "rejected", title: `Rejects: ${name}` })}`;
    return { name, tick, known: sum("passed"), unknown: sum("rejected"), href };
  }), "rejected"));
  $(".by-product .chart", section).replaceChildren(...rows(parts.products.map(each => (
    { name: each.label ?? "unknown", note: `${each.passed} passed, ${each.rejected} rejected`, value: each.yield, text: yieldOf(each) }
  ))));
}

function showProducts() {
  const typed = search.value.trim().toLowerCase(), found = products.filter(each => each.label.toLowerCase().includes(typed));
  const shown = new Map(found.slice(0, MOST_CARDS).map(each => {
    const state = JSON.stringify([each, unlocked()]);
    return [state, cards.get(state) ?? productCard(each)];
  }));
  search.hidden = products.length <= MOST_CARDS;
  if (!shown.size || [...shown.keys()].join() !== [...cards.keys()].join()) { // or a slider would slip from under a finger
    const none = make("p.hint", {}, products.length ? "No product has that name." : "No product has good parts yet. Teach some.");
    $(".products", section).replaceChildren(...(shown.size ? shown.values() : [none]));
  }
  cards.clear();
  for (const [state, card] of shown) cards.set(state, card).get(state).update();
}

export async function showParts() {
  const turn = ++asked, span = { ...spanOf(day.value = chosenDay()), offset: -new Date().getTimezoneOffset() };
  [seen, due] = [status, performance.now() + EVERY_MS];
  try {
    const [{ parts }, entries, every] = await Promise.all([
      get(`history/summary?${new URLSearchParams(span)}`), get(`history?${new URLSearchParams({ ...span, outcome, limit })}`), get("products"),
    ]);
    if (turn !== asked) return;
    const made = label => parts.products.find(each => each.label === label) ?? { passed: 0 };
    products = every.filter(each => each.find === status.find).sort((one, other) => made(other.label).passed - made(one.label).passed);
    showYields(parts);
    showProducts();
    setText($(".listed", section), outcome === "rejected" ? "Rejects" : "Parts that passed");
    setText($(".swap", section), outcome === "rejected" ? "Show those that passed" : "Show the rejects");
    setText($(".empty", section), entries.length ? "" : "There are none on this day.");
    grid.replaceChildren(...entries.reverse().map(entry => document.getElementById(`part-${entry.id}`) ?? tile(entry)));
    rest.hidden = entries.length < limit;
    setText($(".error", section), "");
  } catch (error) {
    if (turn === asked) setText($(".error", section), error.message);
  }
}

function list(changes) {
  ({ outcome, limit } = { outcome, limit: AT_ONCE, ...changes });
  showParts();
}

day.onchange = () => list();
search.oninput = showProducts;
rest.onclick = () => list({ limit: limit + 4 * AT_ONCE });
$(".swap", section).onclick = () => list({ outcome: outcome === "rejected" ? "passed" : "rejected" });
// The tiles must not move from under a finger or a pointer.
grid.onpointerenter = () => { touching = true; };
grid.onpointerleave = () => { touching = false; };

onStatus(({ sequence, version, views }) => {
  if (document.body.dataset.tab !== "parts" || $("dialog")) return;
  const news = sequence !== seen.sequence || !views.length; // posted pictures take no sequence number
  if (version !== seen.version || (news && !touching && performance.now() > due)) showParts();
});
