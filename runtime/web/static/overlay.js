// Boxes over a picture. Each kind has a layer of its own, and all are in the frame's pixels.

import { make } from "./dom.js";

export class Overlay {
  #layers = new Map();

  constructor(element) {
    this.element = element;
    this.size = [1, 1]; // the frame's width and height
  }

  // Replace one layer's boxes. Each is { box: [left, top, right, bottom], caption }, and has the layer's name as its class.
  draw(name, boxes) {
    if (!this.#layers.has(name)) this.#layers.set(name, this.element.appendChild(make("div.layer")));
    const [width, height] = this.size;
    this.#layers.get(name).replaceChildren(...boxes.map(({ box: [left, top, right, bottom], caption }) => {
      const element = make(`div.box.${name}`, {}, caption && make("span", {}, caption));
      const gaps = [top / height, 1 - right / width, 1 - bottom / height, left / width].map(share => Math.max(0, share));
      element.style.setProperty("--top", gaps[0]);
      element.style.setProperty("--left", gaps[3]);
      element.style.inset = gaps.map(share => `${100 * share}%`).join(" ");
      return element;
    }));
  }
}
