// A card for each view: its picture, the part that is labelled, and the answer.

import { about, request } from "./api.js";
import { correctView } from "./correct.js";
import { $, count, make, percent, sentence, setText } from "./dom.js";
import { markThings, resetTotals, showObjects } from "./objects.js";
import { Overlay } from "./overlay.js";
import { onStatus, titleOf } from "./status.js";
import { verdictOf } from "./verdicts.js";

export const cameras = new Map(); // by the view's name

function candidate({ label, confidence }) {
  const row = make("li", {}, make("span", {}, label), make("span", {}, percent(confidence)));
  row.style.setProperty("--share", percent(confidence));
  return row;
}

function inView(things) {
  const unknown = things.filter(each => !each.label).length;
  return `${count(things.length, "thing")} in view${unknown ? `, ${unknown} unknown` : ""}`;
}

function noteOf(view) {
  if (view.ended) return "The file has ended.";
  if (view.cause) return sentence(view.cause);
  if (view.hung) return "This answer is out of date.";
  if (view.totals && view.frame) return [...new Set(view.frame.objects.map(each => each.label ?? each.state))].sort().join(", ");
  if (view.age === null) return "No steady answer yet";
  const held = view.age < 120 ? `${Math.floor(view.age)} s` : `${Math.floor(view.age / 60)} min`;
  return view.state === "known" ? `${percent(view.confidence)} sure, for ${held}` : `For ${held}`;
}

class Camera {
  #loading = false;
  #loaded = null;
  things = []; // those in the picture that is shown, which may be older than the answer

  constructor(alone) {
    this.card = $("#camera").content.firstElementChild.cloneNode(true);
    this.overlay = new Overlay($(".overlay", this.card));
    $("details", this.card).open = alone && matchMedia("(min-width: 56rem)").matches;
    $(".answer", this.card).onclick = $(".correct", this.card).onclick = () => {
      if (this.card.classList.contains("correctable")) (this.view.totals ? markThings : correctView)(this.view);
    };
    $(".picture", this.card).onclick = event => {
      if (this.card.classList.contains("correctable") && this.view.totals) markThings(this.view, event);
    };
    $(".reset", this.card).onclick = () => resetTotals(this.view);
  }

  show(view, teach) {
    const { card } = this, { frame } = view, set = (selector, text) => setText($(selector, card), text);
    this.view = view;
    card.dataset.state = view.ended ? "ended" : view.hung ? "hung" : view.state;
    set("h2", titleOf(view));
    const verdict = verdictOf(view);
    card.dataset.verdict = verdict?.kind ?? "";
    set(".answer", verdict?.answer ?? (view.totals && frame ? inView(frame.objects) : view.label ?? view.state));
    set(".note", verdict?.note ?? noteOf(view));
    set(".warning", view.hung ? `No new picture for ${Math.floor(view.hung)} s` : "");
    set(".correct", view.totals ? "Mark a thing" : view.state === "known" ? (verdict ? "Wrong name?" : "Wrong?") : "Name it");
    $(".correct", card).hidden = !card.classList.toggle("correctable", Boolean(teach && view.picture));
    $("details", card).hidden = !frame;
    if (frame) {
      $("details ol", card).replaceChildren(...frame.top.map(candidate));
      set(".experts", frame.experts.join(", ") || "none");
      set(".speed", `${frame.fps.toFixed(1)} fps, ${frame.ms.toFixed(0)} ms a frame, ${view.dropped} dropped`);
      set(".bundle", view.bundle ?? "");
    }
    showObjects(this);
    $(".picture", card).hidden = !view.picture;
    if (!view.picture) return;
    $(".picture", card).style.setProperty("--ratio", view.size[0] / view.size[1]);
    this.overlay.size = view.size;
    this.overlay.draw("seen", [{ box: view.box }]);
    if (card.offsetParent && !this.#loading && view.picture !== this.#loaded) this.#load(view);
  }

  // Apart from the answer, which a slow picture must not hold up.
  async #load(view) {
    this.#loading = true;
    try {
      const parts = await (await request(`page/frame${about(view.view)}&objects`, { seconds: 30 })).formData();
      const image = $("img", this.card), previous = image.src;
      image.src = URL.createObjectURL(parts.get("picture"));
      this.things = JSON.parse(parts.get("objects"));
      showObjects(this);
      URL.revokeObjectURL(previous);
      this.#loaded = view.picture;
    } catch { /* the next status says why */ }
    this.#loading = false;
  }
}

onStatus(({ views, teach, fault, down, locked }) => {
  const all = $("#cameras");
  if (views.map(view => view.view).join() !== [...cameras.keys()].join()) {
    cameras.clear();
    for (const view of views) cameras.set(view.view, new Camera(views.length === 1));
    all.replaceChildren(...[...cameras.values()].map(camera => camera.card));
    all.classList.toggle("several", views.length > 1);
    all.classList.toggle("many", views.length > 2);
  }
  for (const view of views) cameras.get(view.view).show({ ...view, cause: view.cause ?? fault }, teach);
  $("#no-camera").hidden = Boolean(views.length || down || locked);
});
