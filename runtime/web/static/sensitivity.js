// A product's card: its sensitivity, beside the scores of its recent parts.

import { get, post, unlocked } from "./api.js";
import { changed, picturesLink } from "./changes.js";
import { action } from "./dialogs.js";
import { count, make, percent, quoted, setText } from "./dom.js";
import { status } from "./status.js";
import { teachMore } from "./teach.js";

const USUAL = 50, RECENT = 100;

function effectOf(product, scores, threshold) {
  const above = some => some.filter(score => score > threshold).length, good = above(product.scores);
  const recent = scores.length ? `${above(scores)} of the last ${count(scores.length, "part")}, and ` : "";
  if (!product.scores.length) return "One good part promises nothing. Teach more.";
  return `It would reject ${recent}${good} of the ${product.good} good ones that were taught. `
    + `So many can promise no fewer than ${percent((good + 1) / (product.good + 1))} false alarms.`;
}

// `update()` brings in the newest parts, and leaves the slider where it is.
export function productCard(product) {
  const { label } = product, may = Boolean(status.teach && unlocked());
  const slider = make("input", { type: "range", min: 0, max: 100, value: product.sensitivity, disabled: !may, ariaLabel: `Sensitivity for ${label}` });
  const figure = make("strong"), effect = make("p.effect"), plot = make("div.scores", { ariaHidden: true });
  const onclick = action(async () => {
    const sensitivity = slider.valueAsNumber;
    await changed(`The sensitivity for ${quoted(label)} is ${sensitivity}`, await post("teach/sensitivity", { label, sensitivity }));
  });
  const keep = make("button.primary.save", { onclick }, "Save");
  let scores = [];

  function show() {
    const threshold = product.threshold * 2 ** ((product.sensitivity - slider.valueAsNumber) / USUAL);
    const every = [...product.scores, ...scores, threshold, product.threshold], low = 0.9 * Math.min(...every), high = 1.05 * Math.max(...every);
    const placed = (element, score, across = 0) => {
      element.style.setProperty("--score", (score - low) / (high - low));
      element.style.setProperty("--across", across);
      return element;
    };
    const dots = (name, some) => make("div", {}, ...some.map((score, at) => placed(make(score > threshold ? "i.over" : "i"), score, (at + 0.5) / some.length)), make("small.hint", {}, name));
    plot.replaceChildren(dots("Taught", product.scores), dots("Recent parts", scores), placed(make("b", {}, threshold.toFixed(2)), threshold));
    setText(figure, slider.value);
    setText(effect, effectOf(product, scores, threshold));
    keep.disabled = slider.valueAsNumber === product.sensitivity;
  }

  async function update() {
    const found = await get(`history?${new URLSearchParams({ outcome: "inspected", label, limit: RECENT })}`).catch(() => null);
    if (found) scores = found.map(each => each.inspection).filter(each => each.score !== null && each.reason !== "wrong_product").map(each => each.score);
    show();
  }

  (slider.oninput = show)();
  const facts = [count(product.good, "good part"), product.defects && count(product.defects, "defect"), product.any_angle && "at any angle"];
  return Object.assign(make("div.card.product", {},
    make("div.heading", {}, make("div", {}, make("h3", {}, label), make("p.hint", {}, facts.filter(Boolean).join(", "))), figure),
    plot, slider, make("small.ends.hint", { ariaHidden: true }, make("span", {}, "Rejects fewer"), make("span", {}, "Rejects more")), effect,
    may && make("div.buttons", {}, keep, make("button", { onclick: () => teachMore({ label }) }, "Teach more"),
      make("a.button", { href: picturesLink({ label }) }, "Pictures")),
  ), { update });
}
