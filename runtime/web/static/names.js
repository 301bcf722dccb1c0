// The questions that a typed name can raise. A subject is { label, background, new }, or { other: true }.

import { catalogue } from "./catalogue.js";
import { ask, confirm } from "./dialogs.js";
import { count, make, quoted } from "./dom.js";

export const OTHER = "None of mine";
export const plain = name => name.trim().normalize().toLowerCase();
export const classes = () => catalogue?.classes ?? [];
export const formerly = name => classes().find(each => each.former_names.includes(name));
export const classNamed = name => classes().find(each => each.label === name) ?? formerly(name);

// Gives the subject that the operator means, or null if they thought better of it.
export async function settle(subject) {
  const { label } = subject, known = classNamed(label) ?? classes().find(each => plain(each.label) === plain(label ?? ""));
  if (known && known.label !== label) return sameOrNew(subject, known.label);
  if (!(known && subject.background && !known.background)) return subject;
  if (known.bundle_photos) throw new Error(`${quoted(label)} is a class of the model. Give the empty scene another name.`);
  const effect = `${quoted(label)} is a class already, with ${count(known.taught_photos, "picture")}. All that looks like them would count as empty, and get no label.`;
  return await confirm(`Make ${quoted(label)} the empty scene?`, [effect], "Make it the empty scene") && subject;
}

export async function sameOrNew(subject, existing) {
  const [typed, known] = [subject.label, existing].map(quoted);
  const same = await ask(`Do you mean ${known}?`, ({ done }) => [
    make("p", {}, formerly(subject.label) ? `${typed} was renamed to ${known}.` : `There is a class ${known} already.`),
    make("button.primary.same", { onclick: () => done(true) }, `Yes, ${known}`),
    make("button.new", { onclick: () => done(false) }, `No, ${typed} is a new class`),
  ]);
  return same ? settle({ ...subject, label: existing }) : same === false ? { ...subject, new: true } : null;
}
