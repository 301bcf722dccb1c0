// Choosing a class: a tap on a likely one, or typing, which finds the others or names a new one.

import { catalogue } from "./catalogue.js";
import { make } from "./dom.js";

const MOST = 8;
const plain = name => name.trim().normalize().toLowerCase();

// Gives the elements. `likely` come first, and `not` is offered only when it is typed.
export function picker(choose, { likely = [], not = null } = {}) {
  const input = make("input", {
    placeholder: "Type a name", ariaLabel: "The class's name", autocapitalize: "none", autocomplete: "off", enterKeyHint: "done",
  });
  const submit = make("button.primary"), chips = make("div.chips"), form = make("form", {}, input, submit);
  const names = () => catalogue?.classes.map(each => each.label) ?? [];
  const known = () =>
    names().find(name => name === input.value.trim()) ?? names().find(name => plain(name) === plain(input.value));

  function update() {
    const typed = plain(input.value), all = new Set(names());
    const ranked = new Set([...likely.filter(name => all.has(name)), ...all]);
    const found = [...ranked].filter(name => (typed ? plain(name).includes(typed) : name !== not));
    chips.replaceChildren(...found.slice(0, MOST).map(name => make("button", { onclick: () => choose(name) }, name)));
    submit.textContent = typed && !known() ? "Add new" : "Choose";
    submit.disabled = !typed;
  }

  input.oninput = update;
  form.onsubmit = event => {
    event.preventDefault();
    if (input.value.trim()) choose(known() ?? input.value.trim());
  };
  update();
  return Object.assign(make("div.picker", {}, form, chips), { update });
}
