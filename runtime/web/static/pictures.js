// Pictures, which need the secret or key that an <img> cannot send. Each is fetched when it comes into sight.

import { request } from "./api.js";
import { catalogue } from "./catalogue.js";
import { make } from "./dom.js";

const MOST = 600, RETRY_MS = 2000;
const kept = new Map(); // by path: { address, version }

async function load(image) {
  const { path } = image.dataset, version = catalogue?.version;
  // After a restore, an example's id may be another picture's.
  if (kept.has(path) && kept.get(path).version === version) image.src = kept.get(path).address;
  else {
    image.src = URL.createObjectURL(await (await request(path)).blob());
    drop(path);
    kept.set(path, { address: image.src, version });
    if (kept.size > MOST) drop(kept.keys().next().value);
  }
}

function drop(path) {
  const { address } = kept.get(path) ?? {};
  if (kept.delete(path)) setTimeout(() => URL.revokeObjectURL(address), RETRY_MS); // another <img> may be loading it
}

const sight = new IntersectionObserver(entries => {
  for (const { target, isIntersecting } of entries) {
    if (isIntersecting || !target.isConnected) sight.unobserve(target);
    if (!isIntersecting) continue;
    load(target).catch(error => {
      if (error.status === 404) target.dispatchEvent(new Event("gone", { bubbles: true }));
      else setTimeout(() => sight.observe(target), RETRY_MS);
    });
  }
}, { rootMargin: "200px" });

export function pictureAt(path) {
  const image = make("img", { alt: "" });
  image.dataset.path = path;
  if (kept.has(path)) image.src = kept.get(path).address;
  sight.observe(image);
  return image;
}

export const picture = id => pictureAt(`teach/pictures/${id}`);

// A picture that a tap leaves out, and another takes back in. `left` is the set of those left out.
export function choice(id, left, changed) {
  const button = make("button", { ariaLabel: "Use this picture", value: id }, picture(id));
  const show = () => button.setAttribute("aria-pressed", !left.has(id));
  button.onclick = () => {
    if (!left.delete(id)) left.add(id);
    show();
    changed();
  };
  show();
  return button;
}
