// A notice for each thing that is wrong with the device, on every tab.

import { about, post, unlocked } from "./api.js";
import { action, confirm } from "./dialogs.js";
import { $, make, sentence, when } from "./dom.js";
import { onStatus } from "./status.js";

const TITLES = {
  covered: "The camera is covered", dark: "The camera is in the dark", blinded: "The camera is blinded",
  blurred: "The camera is blurred", moved: "The camera has moved", no_classes: "It knows nothing yet",
  store_repaired: "Its store was repaired", more_unknowns: "More is unknown than usual",
  more_mistakes: "It makes more mistakes than usual", precision: "The precision is not assured",
};
const OF_CAMERA = ["covered", "dark", "blinded", "blurred", "moved"];
const list = $("#problems");
let shown = null;

const accept = action(async view => {
  const effect = "The camera will be judged against what it shows from now on.";
  if (await confirm("Is this how it should look?", [effect], "It is normal")) await post(`healthz/accept${about(view.view)}`);
});

function notice({ problem, source, cause, since }, views, teach) {
  const view = OF_CAMERA.includes(problem) && unlocked() && views.find(each => each.source === source);
  const place = source && views.length > 1 ? `${source}, since` : "Since";
  return make("div.warning-card.heading", {},
    make("div", {}, make("h2", {}, TITLES[problem] ?? problem), make("p", {}, `${sentence(cause)} ${place} ${when(since)}.`)),
    view && make("button", { onclick: () => accept(view) }, "This is normal"),
    problem === "no_classes" && teach && make("a.button.primary", { href: "#login" }, "Unlock, to set it up"),
  );
}

onStatus(({ problems = [], views, teach }) => {
  // A lost store has a card of its own, and so has a device that waits for its first class.
  const wanted = problems.filter(({ problem }) => problem !== "store_damaged" && !(problem === "no_classes" && teach && unlocked()));
  const state = JSON.stringify([wanted, views.length, unlocked()]);
  if (state === shown) return;
  shown = state;
  list.replaceChildren(...wanted.map(each => notice(each, views, teach)));
  list.hidden = !wanted.length;
});
