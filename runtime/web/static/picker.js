// Choosing a class: a tap on a likely one, or typing, which finds the others or names a new one.

import { make, setText } from "./dom.js";
import { classNamed, classes, plain } from "./names.js";

const MOST = 8, LONGEST_BYTES = 255;

function faultOf(name) {
  if (new TextEncoder().encode(name).length > LONGEST_BYTES) return "That name is too long. Shorten it.";
  return plain(name) === "unknown" && !classNamed(name) ? "That is its answer for no class. Give another name, or choose None of mine." : "";
}

// Gives the elements. `likely` come first, and `not` is offered only when it is typed.
export function picker(choose, { likely = [], not = null, value = "" } = {}) {
  const input = make("input", {
    value, placeholder: "Type a name", ariaLabel: "The class's name", autocapitalize: "none", autocomplete: "off", enterKeyHint: "done",
  });
  const submit = make("button.primary"), chips = make("div.chips"), form = make("form", {}, input, submit);
  const error = make("p.error", { role: "alert" }), name = () => input.value.trim().normalize();

  function update() {
    const typed = plain(input.value), all = new Set(classes().map(each => each.label));
    const ranked = new Set([...likely.filter(label => all.has(label)), ...all]);
    const found = [...ranked].filter(label => (typed ? plain(label).includes(typed) : label !== not));
    chips.replaceChildren(...found.slice(0, MOST).map(label => make("button", { onclick: () => choose(label) }, label)));
    submit.textContent = typed && !classNamed(name()) ? "Add new" : "Choose";
    submit.disabled = !typed;
  }

  input.oninput = update;
  form.onsubmit = event => {
    event.preventDefault();
    setText(error, faultOf(name()));
    if (name() && !faultOf(name())) choose(name());
  };
  update();
  return Object.assign(make("div.picker", {}, form, error, chips), { update });
}
