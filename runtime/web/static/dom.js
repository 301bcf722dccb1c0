// Making elements. Names only ever become text nodes, and never markup.

export const $ = (selector, within = document) => within.querySelector(selector);

// make("button.primary", { onclick }, "Keep")
export function make(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  element.append(...children.filter(Boolean));
  return element;
}

// A screen reader repeats a live region whenever it is written to.
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export const percent = share => `${Math.round(100 * share)}%`;
export const count = (number, noun, plural = `${noun}s`) => `${number} ${number === 1 ? noun : plural}`;
export const quoted = name => `“${name}”`;
export const clock = seconds => new Date(1000 * seconds).toLocaleTimeString();
export const when = seconds => new Date(1000 * seconds).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
export const sentence = text => text[0].toUpperCase() + text.slice(1);
export const randomId = () => crypto.getRandomValues(new Uint32Array(3)).join("-"); // randomUUID needs HTTPS
export const pause = milliseconds => new Promise(resolve => setTimeout(resolve, milliseconds));
