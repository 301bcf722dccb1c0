// The Review tab. Until it is opened again or refreshed, every card stays where it is, so that none moves from under a finger.

import { get, post } from "./api.js";
import { onCatalogue } from "./catalogue.js";
import { askWhat, takeBack, teach } from "./changes.js";
import { action, tell } from "./dialogs.js";
import { $, clock, count, make, quoted, setText } from "./dom.js";
import { OTHER } from "./names.js";
import { choice } from "./pictures.js";

const FIRST_PICTURES = 8; // as teaching.css shows
const section = $("#review"), empty = $(".empty", section);
const left = new Set();
let cards = [], asked = 0;
let mayGuess = false; // only the operator's own change may give a card other buttons

function claimOf({ label, answer, new: isNew }) {
  if (isNew) return `Sold as ${quoted(label)}, which is not a class yet.`;
  return `Sold as ${quoted(label)}, but ${answer && answer !== label ? `it saw ${quoted(answer)}` : "among sales that look like another class"}.`;
}

class Card {
  #outcome = null; // what was done here: { text, undo }

  constructor({ pictures, guesses, feedback }) {
    const button = (selector, text, work) => make(selector, { onclick: action(work) }, text);
    const sources = [...new Set(pictures.map(each => each.source))].join(", ");
    this.ids = pictures.map(each => each.id);
    this.waiting = new Set(this.ids);
    this.element = make("article.group.card", {},
      make("div.heading", {}, // far from Skip, so that a second tap on that cannot undo it
        make("div", {}, make("h3"), make("p.hint", {}, `${sources}, last at ${clock(Math.max(...pictures.map(each => each.time)))}`)),
        button("button.undo", "Undo", () => this.#undo()),
      ),
      feedback && make("p.doubt", {}, claimOf(feedback)),
      make("div.thumbs", {}, ...this.ids.map(id => choice(id, left, () => this.show()))),
      this.ids.length > FIRST_PICTURES && button("button.all.quiet", `Show all ${this.ids.length}`, () => this.element.classList.add("whole")),
      make("div.picker", {},
        make("div.chips", {}, button("button.name.primary", "Name…", () => this.#teach(ids => askWhat(ids, { likely: this.guesses })))),
        make("div.buttons", {},
          button("button.other.quiet", OTHER, () => this.#teach(pictures => teach({ other: true }, { pictures }))),
          button("button.skip.quiet", "Skip", () => this.#skip()),
        ),
      ),
    );
    this.guess(guesses);
  }

  get chosen() {
    return this.ids.filter(id => this.waiting.has(id) && !left.has(id));
  }

  guess(guesses) {
    const chip = label => make("button.guess", { onclick: action(() => this.#teach(pictures => teach({ label }, { pictures }))) }, label);
    this.guesses = guesses;
    $(".chips", this.element).replaceChildren($(".name", this.element), ...guesses.slice(0, 2).map(chip));
    this.show();
  }

  show() {
    const { element, chosen } = this, open = this.ids.some(id => this.waiting.has(id));
    if (chosen.length) this.#outcome = null; // it was undone
    element.classList.toggle("settled", !open);
    setText($("h3", element), this.#outcome?.text ?? (open ? count(chosen.length, "picture") : "No longer in doubt"));
    $(".undo", element).hidden = !this.#outcome?.undo;
    for (const each of element.querySelectorAll(".picker button")) each.disabled = !chosen.length;
    for (const each of element.querySelectorAll(".thumbs button")) each.disabled = !this.waiting.has(each.value);
  }

  async #settle(ids, outcome) {
    for (const id of ids) this.waiting.delete(id);
    this.#outcome = outcome;
    this.show();
    mayGuess = true;
    await update();
  }

  async #teach(how) {
    const ids = this.chosen, learned = await how(ids);
    if (!learned) return;
    const text = learned.label === null ? OTHER : `Learned ${quoted(learned.label)}`;
    await this.#settle(ids, { text, undo: learned.changed && (() => takeBack(learned.change)) });
  }

  async #skip() {
    const pictures = this.chosen;
    await post("teach/dismiss", { pictures });
    await this.#settle(pictures, { text: "Skipped", undo: () => post("teach/dismiss/undo", { pictures }) });
  }

  async #undo() {
    await this.#outcome.undo();
    await this.#settle([], null);
  }
}

// New groups come at the end.
function showGroups(groups) {
  const groupOf = new Map(groups.flatMap(group => group.pictures.map(each => [each.id, group])));
  const shown = new Set(cards.flatMap(card => card.ids));
  for (const card of cards) {
    card.waiting = new Set(card.ids.filter(id => groupOf.has(id)));
    const [first] = card.waiting;
    if (mayGuess && first) card.guess(groupOf.get(first).guesses);
    else card.show();
  }
  mayGuess = false;
  const added = groups.map(group => ({ ...group, pictures: group.pictures.filter(each => !shown.has(each.id)) }));
  cards.push(...added.filter(group => group.pictures.length).map(group => new Card(group)));
  $(".cards", section).append(...cards.map(card => card.element).filter(each => !each.isConnected));
  setText(empty, groups.length ? "" : "Nothing to review. Pictures that it is not sure of gather here.");
}

async function update() {
  const turn = ++asked, wanted = () => turn === asked && document.body.dataset.tab === "review";
  try {
    for (let before = Infinity; wanted();) {
      const { groups, waiting } = await get("teach/review");
      if (!wanted()) return;
      if (!waiting || waiting >= before) return showGroups(groups); // or they come as fast as it looks at them
      setText(empty, `Sorting the pictures: ${waiting} to go…`);
      before = waiting;
    }
  } catch (error) {
    setText(empty, "");
    tell(error.message, { failed: true });
  }
}

export function showReview() {
  cards = [];
  $(".cards", section).replaceChildren();
  setText(empty, "Looking…");
  update();
}

$(".refresh", section).onclick = showReview;
onCatalogue(() => update());
