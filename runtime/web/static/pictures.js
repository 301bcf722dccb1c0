// Pictures, which need the secret or key that an <img> cannot send. Each is fetched when it comes into sight.

import { request } from "./api.js";
import { make } from "./dom.js";

const MOST = 600;
const addresses = new Map();

function addressOf(path) {
  if (!addresses.has(path)) {
    addresses.set(path, request(path).then(reply => reply.blob()).then(URL.createObjectURL));
    if (addresses.size > MOST) drop(addresses.keys().next().value);
  }
  return addresses.get(path);
}

function drop(path) {
  addresses.get(path)?.then(URL.revokeObjectURL, () => {});
  addresses.delete(path);
}

const sight = new IntersectionObserver(entries => {
  for (const { target, isIntersecting } of entries) {
    if (isIntersecting || !target.isConnected) sight.unobserve(target);
    if (isIntersecting) addressOf(target.dataset.path).then(src => { target.src = src; }, () => drop(target.dataset.path));
  }
});

export function pictureAt(path) {
  const image = make("img", { alt: "" });
  image.dataset.path = path;
  sight.observe(image);
  return image;
}

export const picture = id => pictureAt(`teach/pictures/${id}`);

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
