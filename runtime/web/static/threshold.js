// The threshold, beside what it would have made of recent answers, and which classes are offered.

import { get } from "./api.js";
import { columns } from "./charts.js";
import { count, make, percent, setText } from "./dom.js";
import { pictureAt } from "./pictures.js";
import { fixedNote, form, isFixed, site, text, tick } from "./settings.js";

const RECENT = 200, BARS = 20, SHOWN = 12, SEARCH_FROM = 12, MOST_LISTED = 200;

function effectOf(answers, threshold) {
  if (!answers.length) return "There are no recent answers to try it on.";
  const below = answers.filter(each => each.confidence < threshold), now = answers.filter(each => each.confidence < site.threshold);
  const wrong = answers.filter(each => each.truth && each.outcome !== "right"), caught = wrong.filter(each => below.includes(each));
  const change = threshold === site.threshold ? "" : `, against ${now.length} now`;
  return `Of the last ${count(answers.length, "answer")}, ${below.length} would be unknown${change}.`
    + (wrong.length ? ` That catches ${caught.length} of the ${wrong.length} known to be wrong.` : "");
}

// `saving(changes)` saves them, and shows how that went.
export function thresholdCard(saving) {
  const fixed = isFixed("threshold"), figure = make("output"), effect = make("p.effect", { ariaLive: "polite" });
  const slider = make("input", { type: "range", min: 0, max: 1, step: 0.01, disabled: fixed, ariaLabel: "Threshold" });
  const chart = make("div.chart", { ariaHidden: true }), strip = make("div.strip", { tabIndex: 0, role: "group", ariaLabel: "The answers that would change" });
  const keep = make("button.primary", {}, "Save");
  let answers = [];

  function show() {
    const threshold = slider.valueAsNumber, [low, high] = [threshold, site.threshold].sort((a, b) => a - b);
    const bars = Array.from({ length: BARS }, () => ({ name: "", known: 0, unknown: 0 }));
    for (const { confidence } of answers) bars[Math.min(BARS - 1, Math.floor(confidence * BARS))][confidence < threshold ? "unknown" : "known"] += 1;
    chart.replaceChildren(...(answers.length ? columns(bars).slice(1) : []));
    const changing = answers.filter(each => low <= each.confidence && each.confidence < high).slice(-SHOWN);
    strip.replaceChildren(...changing.map(each => each.tile ??= make("figure", {}, pictureAt(`events/${each.id}/picture`),
      make("figcaption", {}, make("span", {}, each.label ?? each.top[0].label), make("small", {}, percent(each.confidence))))));
    strip.hidden = !changing.length;
    setText(figure, slider.ariaValueText = percent(threshold));
    setText(effect, effectOf(answers, threshold));
    keep.disabled = threshold === site.threshold;
  }
  slider.value = site.threshold;
  slider.oninput = show;
  show();
  get(`history?outcome=answered&limit=${RECENT}`).then(found => {
    answers = found.filter(each => each.top?.length);
    show();
  }, error => setText(effect, error.message));
  return make("div.card.threshold", {}, form(() => saving({ threshold: slider.valueAsNumber }),
    make("div.heading", {}, make("h3", {}, "Threshold"), figure),
    make("p.hint", {}, "When it is less sure than this, it says unknown. Raise it for fewer wrong names, and lower it for fewer unknowns."),
    fixedNote("threshold"), chart, slider,
    make("small.ends.hint", { ariaHidden: true }, make("span", {}, "0%"), "Recent answers, by how sure it was", make("span", {}, "100%")), effect, strip,
    !fixed && make("div.buttons", {}, keep,
      "threshold" in site.settings && make("button", { type: "button", onclick: () => saving({ threshold: null }) }, "Use the default")),
  ));
}

export function offeredCard(saving) {
  const fixed = isFixed("only", "except"), classes = site.classes.toSorted((one, other) => one.label.localeCompare(other.label));
  const offered = new Set(classes.filter(each => each.offered).map(each => each.label)), list = make("div.offered");
  const search = text("search", "", { type: "search", placeholder: "Find a class", ariaLabel: "Find a class", hidden: classes.length < SEARCH_FROM });
  const found = () => classes.map(each => each.label).filter(label => label.toLowerCase().includes(search.value.trim().toLowerCase()));
  const choose = (labels, wanted) => labels.forEach(label => (wanted ? offered.add(label) : offered.delete(label)));
  const show = () => list.replaceChildren(...found().slice(0, MOST_LISTED).map(label => (
    tick(label, { value: label, checked: offered.has(label), disabled: fixed, onchange: event => choose([label], event.target.checked) }))));
  const all = (words, wanted) => make("button.quiet", { type: "button", onclick: () => { choose(found(), wanted); show(); } }, words);

  // Those that are left out are listed, so that a new class is offered, unless the file lists the others.
  function submit() {
    const left = classes.map(each => each.label).filter(label => !offered.has(label));
    const listed = left.length && offered.size && (site.settings.only || left.length > 1000);
    if (!offered.size) return saving(null, "Offer at least one class.");
    return saving(listed ? { only: [...offered], except: null } : { only: null, except: left });
  }
  (search.oninput = show)();
  return make("div.card.classes", {}, form(submit,
    make("h3", {}, "Classes offered"),
    make("p.hint", {}, classes.length ? "It never answers with one that is not ticked. Nothing is forgotten." : "It has no classes yet."),
    fixedNote("only", "except"), search, list,
    !fixed && classes.length > 0 && make("div.buttons", {}, make("button.primary", {}, "Save"), all("All", true), all("None", false)),
  ));
}
