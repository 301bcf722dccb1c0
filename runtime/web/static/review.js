// The Review tab. It changes only when the operator does something, so that no group moves from under a finger.

import { get, post } from "./api.js";
import { onCatalogue } from "./catalogue.js";
import { askWhat, teach } from "./changes.js";
import { action, tell } from "./dialogs.js";
import { $, clock, count, make, setText } from "./dom.js";
import { choice } from "./pictures.js";

const section = $("#review"), cards = $(".cards", section), empty = $(".empty", section);
const left = new Set();
let asked = 0;

function card({ pictures, guesses }) {
  const chosen = () => pictures.map(each => each.id).filter(id => !left.has(id));
  const title = make("h3"), answers = make("div.chips");
  const button = (selector, text, work) => make(selector, { onclick: action(work) }, text);
  answers.append(
    button("button.name.primary", "Name…", () => askWhat(chosen(), { likely: guesses })),
    ...guesses.slice(0, 2).map(label => button("button.guess", label, () => teach({ label }, { pictures: chosen() }))),
  );
  const others = make("div.buttons", {},
    button("button.other.quiet", "None of mine", () => teach({ other: true }, { pictures: chosen() })),
    button("button.skip.quiet", "Skip", async () => {
      await post("teach/dismiss", { pictures: chosen() });
      await showReview();
    }),
  );
  const actions = make("div.picker", {}, answers, others);
  function update() {
    setText(title, count(chosen().length, "picture"));
    for (const each of actions.querySelectorAll("button")) each.disabled = !chosen().length;
  }
  update();
  const sources = [...new Set(pictures.map(each => each.source))].join(", ");
  return make("article.group.card", {},
    make("div", {}, title, make("p.hint", {}, `${sources}, last at ${clock(pictures[0].time)}`)),
    make("div.thumbs", {}, ...pictures.map(each => choice(each.id, left, update))),
    actions,
  );
}

export async function showReview() {
  const turn = ++asked, wanted = () => turn === asked && document.body.dataset.tab === "review";
  try {
    for (let before = Infinity; wanted();) {
      if (!cards.children.length && before === Infinity) setText(empty, "Looking…");
      const { groups, waiting } = await get("teach/review");
      if (!wanted()) return;
      if (waiting && waiting < before) { // unless they come as fast as it looks at them
        cards.replaceChildren();
        setText(empty, `Sorting the pictures: ${waiting} to go…`);
        before = waiting;
        continue;
      }
      cards.replaceChildren(...groups.map(card));
      setText(empty, groups.length ? "" : "Nothing to review. Pictures that it is not sure of gather here.");
      return;
    }
  } catch (error) {
    setText(empty, "");
    tell(error.message, { failed: true });
  }
}

$(".refresh", section).onclick = showReview;
let version = null;
onCatalogue(catalogue => {
  if (version !== (version = catalogue.version)) showReview();
});
