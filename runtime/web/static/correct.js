// Putting a label right: that of the present frame, or of a recent event.

import { about, get, post, unlocked } from "./api.js";
import { askWhat } from "./changes.js";
import { action } from "./dialogs.js";
import { $, clock, make } from "./dom.js";
import { pictureAt } from "./pictures.js";
import { onStatus } from "./status.js";

const EVERY_MS = 2000;
const strip = $("#recent .strip");
let sequence = null, due = 0, touching = false;

export const correctView = action(async view => {
  if (!unlocked()) return location.assign("#login");
  const { picture } = await post(`teach/frame${about(view.view)}`);
  await askWhat([picture], { likely: view.frame?.top.map(each => each.label), not: view.label });
});

const correctEvent = action(async event => {
  const { picture } = await post("teach/frame", { event: event.id });
  await askWhat([picture], { likely: event.top?.map(each => each.label), not: event.label });
});

// Nothing, if it can only be the one camera.
function placeOf({ source, region }, views) {
  const view = views.find(each => each.source === source && each.region === (region ?? null));
  return view ? views.length > 1 && view.view : source;
}

function tile(event, views) {
  const image = pictureAt(`events/${event.id}/picture`), place = placeOf(event, views);
  const words = [make("span", {}, event.label ?? event.state), place && make("small.place", {}, place), make("small", {}, clock(event.time))];
  return make("button", { id: event.id, onclick: () => correctEvent(event) }, image, ...words);
}

// The tiles must not move from under a finger or a pointer.
strip.onpointerenter = () => { touching = true; };
strip.onpointerleave = () => { touching = false; };

onStatus(async status => {
  const wanted = status.teach && unlocked() && !status.find && !status.inspect; // an item is corrected where it lies, and a part in Parts
  $("#recent").hidden = !(wanted && strip.children.length);
  if (!wanted || touching || document.body.dataset.tab !== "live") return;
  if (status.sequence === sequence || performance.now() < due) return;
  [sequence, due] = [status.sequence, performance.now() + EVERY_MS];
  try {
    const events = await get("page/recent");
    strip.replaceChildren(...events.map(event => document.getElementById(event.id) ?? tile(event, status.views)));
  } catch {
    sequence = null;
  }
});
