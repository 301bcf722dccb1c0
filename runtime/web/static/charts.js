// Bar charts in which each bar is a link to what it counts.

import { make } from "./dom.js";

const number = value => value.toLocaleString();

function sized(element, share) {
  element.style.setProperty("--share", `${100 * share}%`);
  return element;
}

// Each column is { name, tick, known, unknown, href }.
export function columns(every, other = "unknown") {
  const most = Math.max(1, ...every.map(each => each.known + each.unknown));
  const column = ({ name, tick, known, unknown, href }) => {
    const words = `${name}: ${number(known)}${unknown ? `, and ${number(unknown)} ${other}` : ""}`;
    const bar = make("span.bar", {}, sized(make("span.unknown"), unknown / most), sized(make("span.known"), known / most));
    const linked = href && known + unknown;
    return make(linked ? "a" : "span", linked ? { href, title: words, ariaLabel: words } : {}, bar, make("small", {}, tick));
  };
  return [make("p.hint.scale", {}, number(most)), make("div.columns", {}, ...every.map(column))];
}

// Each row is { name, note, value, href }, and may have a `text` in place of its value.
export function rows(every) {
  const most = Math.max(1e-9, ...every.map(each => each.value));
  return every.map(({ name, note, value, text = number(value), href }) => sized(
    make(href ? "a.row" : "div.row", href && { href }, make("span", {}, name, note && make("small.hint", {}, note)), make("strong", {}, text)), value / most,
  ));
}
