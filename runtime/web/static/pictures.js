// Pictures that need the secret, which an <img> cannot send. Each is fetched when it comes into sight.

import { request } from "./api.js";
import { make } from "./dom.js";

const MOST = 600;
const addresses = new Map();

function addressOf(id) {
  if (!addresses.has(id)) {
    addresses.set(id, request(`teach/pictures/${id}`).then(reply => reply.blob()).then(URL.createObjectURL));
    if (addresses.size > MOST) drop(addresses.keys().next().value);
  }
  return addresses.get(id);
}

function drop(id) {
  addresses.get(id)?.then(URL.revokeObjectURL, () => {});
  addresses.delete(id);
}

const sight = new IntersectionObserver(entries => {
  for (const { target, isIntersecting } of entries) {
    if (isIntersecting || !target.isConnected) sight.unobserve(target);
    if (isIntersecting) addressOf(target.dataset.id).then(src => { target.src = src; }, () => drop(target.dataset.id));
  }
});

export function picture(id) {
  const image = make("img", { alt: "" });
  image.dataset.id = id;
  sight.observe(image);
  return image;
}

// A picture that a tap leaves out, and another takes back in. `left` is the set of those left out.
export function choice(id, left, changed) {
  const button = make("button", { ariaLabel: "Use this picture" }, picture(id));
  const show = () => button.setAttribute("aria-pressed", !left.has(id));
  button.onclick = () => {
    if (!left.delete(id)) left.add(id);
    show();
    changed();
  };
  show();
  return button;
}
