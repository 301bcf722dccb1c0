// The first steps, which lead from an empty device to one that works.

import { catalogue, onCatalogue } from "./catalogue.js";
import { ask } from "./dialogs.js";
import { $, make, setText } from "./dom.js";
import { frame } from "./framing.js";
import { jobChoices, jobIsChosen, presentJob } from "./jobs.js";
import { isFixed, onSite, site } from "./settings.js";
import { editSource } from "./sources.js";
import { onStatus, status } from "./status.js";
import { store, stored } from "./storage.js";

const card = $("#first-steps"), next = $(".next", card), teach = () => location.assign("#teach");
const WORDS = {
  label: ["Draw a region round the place where things will lie.", "Teach it the empty scene first, and then each thing that it should name.",
    "Show it something. If the name is wrong, tap it and correct it."],
  count: ["Draw the line at which things are counted.", "Teach it the empty belt first, and then each kind of thing, one at a time.",
    "Send some things across, and watch the totals. Tap a wrong box to correct it."],
  inspect: ["Draw a region that holds the whole part.", "Teach it the empty scene first, and then some good parts of each product.",
    "Show it a good part, and then a bad one. The Parts tab has the rejects and the sensitivity."],
};
let shown = null;

function steps() {
  const [framing, teaching, trying] = WORDS[site ? presentJob() : "label"], cameras = site?.settings.source ?? [];
  const silent = status.views.length === 1 && !status.views[0].picture && status.views[0].cause && !isFixed("source");
  const setUp = site && [
    { title: "Camera", heading: "Give it a camera", done: cameras.length && !silent, words: silent ? "The camera gives no picture yet." : "Plug in a USB camera, or have a network camera's address at hand.",
      button: silent ? "Change the camera" : "Add a camera", run: () => editSource(silent || isFixed("source") ? 0 : undefined) },
    { title: "Job", heading: "Give it a job", done: jobIsChosen(), words: "Should it label, count or inspect?", button: "Choose the job",
      run: () => ask("What should it do?", ({ attempt }) => jobChoices(attempt)) },
    { title: "Frame", heading: "Show it where to look", done: "roi" in site.settings, words: framing, button: "Frame it", run: cameras.length && (() => frame(0)) },
  ];
  return [
    ...setUp ?? [],
    { title: "Teach", heading: status.inspect ? "It has no good parts yet" : "It knows nothing yet", done: catalogue.classes.some(each => (status.inspect ? each.inspect : !each.background)), words: teaching, button: "Start teaching", run: teach },
    { title: "Try", heading: "Try it", words: trying, button: "Done", run: () => { store("guide", null); show(); } },
  ];
}

function show() {
  if (!catalogue || (status.settings && !site)) return;
  const every = steps(), taught = every.at(-2).done, present = taught ? every.at(-1) : every.find(each => !each.done);
  if (!taught) store("guide", "begun");
  card.hidden = taught && !stored("guide");
  next.onclick = present.run;
  $(".from-backup", card).hidden = !site || present !== every[0];
  const state = JSON.stringify([every, present.title]);
  if (state === shown) return;
  shown = state;
  $("ol", card).replaceChildren(...every.map((step, at) => make(step.done ? "li.done" : "li", { ariaCurrent: step === present ? "step" : null },
    make("button.quiet", { onclick: () => steps()[at].run(), disabled: !step.run || (step === every.at(-1) && !taught) }, step.title,
      step.done && make("span.unseen", {}, ", done")),
  )));
  setText($("h2", card), present.heading);
  setText($(".words", card), present.words);
  setText(next, present.button);
}

onCatalogue(show);
onSite(show);
onStatus(show);
